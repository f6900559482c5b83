"""Agents whose rows lie in several files, or open with another thread's."""

import json
import shutil

import pytest

from tests.support.rig import wait_until
from tests.support.sessions import MODEL, Transcript, text, tool_use


@pytest.fixture
def at_work(session):
    """A background agent in the middle of a command, and that command's id."""
    session.prompt("Build it.")
    call = session.start_tool("Agent", {"prompt": "Build"})
    agent = session.agent(call)
    session.result(call, "Launched", toolUseResult={"status": "async_launched", "agentId": agent.agent_id})
    agent.prompt("Build")
    command = agent.start_tool("Bash", {"command": "make"})
    session.answer("It runs.")
    session.end_turn()
    return agent, command


def next_session(rig, session):
    later = rig.transcript()
    later._clock = session._clock
    later.turn("Something else.")
    return later


def move(agent, session, *, copy=False):
    path = session.path.with_suffix("") / "subagents" / agent.path.name
    path.parent.mkdir(parents=True)
    if copy:
        shutil.copy(agent.path, path)
    agent.path, agent.common = path, {**agent.common, "sessionId": session.id}


def assert_one_whole_agent(spans, session):
    [turn] = [span for span in spans if span.name.startswith("Subagent[") and span.input == "Build"]
    [command] = [span for span in spans if span.name == "Tool: Bash"]
    assert (turn.output, turn.level) == ("Built.", "DEFAULT")
    assert [span.name for span in spans if span.id == turn.parent_id] == ["Tool: Agent"]
    assert (command.output, command.level, command.parent_id) == ("made", "DEFAULT", turn.id)
    assert len({span.id for span in spans}) == len(spans)
    assert {span.trace_id for span in spans if span.name.startswith("Subagent[")} == {turn.trace_id}
    assert turn.attributes["session.id"] == session.id


@pytest.mark.parametrize("copy", [False, True], ids=["clear", "branch"])
def test_an_agent_that_works_on_in_the_next_session_stays_under_its_call(rig, session, at_work, copy):
    agent, command = at_work
    session.exit()
    later = next_session(rig, session)
    move(agent, later, copy=copy)
    agent.result(command, "made")
    agent.answer("Built.")
    later.exit({MODEL: (20, 40, 600)})

    spans = rig.export()

    assert_one_whole_agent(spans, session)
    assert not rig.langfuse.named("Unlogged Calls")


def test_what_it_launches_there_goes_with_it(rig, session, at_work):
    agent, command = at_work
    move(agent, next_session(rig, session))
    agent.result(command, "made")
    call = agent.start_tool("Agent", {"prompt": "Test"})
    child = agent.agent()
    child.path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": call, "parentAgentId": agent.agent_id}))
    child.prompt("Test")
    child.answer("Passed.")
    agent.result(call, "Passed.")
    agent.answer("Built.")

    assert_one_whole_agent(rig.export(), session)


def test_the_daemon_waits_for_it_although_its_session_has_ended(rig, session, at_work):
    agent, command = at_work
    session.exit({MODEL: (31, 61, 900)})
    langfuse = rig.langfuse
    rig.watch("--no-web")
    wait_until(lambda: langfuse.named("Unlogged Calls"), "the closing total")
    move(agent, next_session(rig, session))
    agent.result(command, "made")
    agent.answer("Built.")

    wait_until(lambda: langfuse.named("Subagent[Explore] Turn 1"), "the agent's turn")
    assert_one_whole_agent(langfuse.spans, session)


def test_an_agent_that_works_on_in_a_worktree_is_one_agent(rig, session, at_work):
    agent, command = at_work
    move(agent, Transcript(session.path.parents[1], cwd="/home/dev/shop/tree", id=session.id))
    agent.result(command, "made")
    agent.answer("Built.")

    assert_one_whole_agent(rig.export(), session)


def test_a_side_question_on_a_copy_of_the_history_adds_only_itself(rig, session):
    session.prompt("Fix it.")
    session.bash("ls")
    session.call(tool_use("Agent", {"prompt": "Look"}))
    aside = session.agent()
    aside.path = aside.path.with_name("agent-aside_question-1f.jsonl")
    for line in session.path.read_text().splitlines():
        aside.write({**json.loads(line), "isSidechain": True})
    aside.prompt("Why?")
    aside.call(text("Because."), stop="end_turn")

    spans = rig.export()

    assert {span.name: span.input for span in spans if not span.parent_id} == {
        "Claude Code - Turn 1": "Fix it.",
        "Subagent[side_question] Turn 1": "Why?",
    }
    assert sum(span.kind == "generation" for span in spans) == 3
