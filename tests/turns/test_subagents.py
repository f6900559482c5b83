"""Each kind of subagent ends up under the call that launched it."""

import json

from cc_langfuse.ingest.settle import Settling
from tests.support.recording import record
from tests.support.sessions import MODEL, new_id, text, tool_use


def placed(spans):
    """For each subagent turn, by its input: its name, the id of the call above it, and the kind of link."""
    by_id = {span.id: span for span in spans}
    agents = [span for span in spans if span.name.startswith("Subagent[")]
    assert all(by_id[span.parent_id].trace_id == span.trace_id for span in agents if span.parent_id)
    calls = {span.id: span.metadata.get("tool_use_id") for span in spans}
    return {span.input: (span.name, calls.get(span.parent_id), span.metadata["link"]) for span in agents}


def task(prompt, **more):
    return tool_use("Task", {"prompt": prompt, "subagent_type": "reviewer", **more})


def test_agents_nest_to_any_depth_through_their_meta_files(rig, session):
    session.prompt("Price it.")
    outer_call = session.start_tool("Agent", {"prompt": "Outer"})
    outer = session.agent(outer_call, type="Plan")
    outer.prompt("Outer")
    inner_call = outer.delegate("Inner")
    outer.answer("12.")
    session.result(
        outer_call,
        "boilerplate",
        toolUseResult={"status": "completed", "agentId": outer.agent_id, "content": [text("12.")]},
    )

    spans = rig.export()

    assert placed(spans) == {
        "Outer": ("Subagent[Plan] Turn 1", outer_call, "tool_use_id"),
        "Inner": ("Subagent[Explore] Turn 1", inner_call, "tool_use_id"),
    }
    assert len({span.trace_id for span in spans}) == 1
    assert len(rig.langfuse.named("User Prompt")) == 1
    assert [span.output for span in spans if span.metadata.get("tool_use_id") == outer_call] == ["12."]


def test_agents_without_meta_files_link_by_result_prompt_or_time(rig, session):
    session.prompt("Review.")
    calls = [task("A"), task("B"), task("C")]
    session.call(*calls)
    agents = [session.agent() for _ in calls]
    for agent, prompt in zip(agents, ("A", "B", "C, reworded"), strict=True):
        agent.prompt(prompt)
    for agent in agents:
        agent.answer("Fine.")
    session.result(calls[0]["id"], "Fine.", toolUseResult={"status": "completed", "agentId": agents[0].agent_id})
    session.result(calls[1]["id"], "It died", error=True)
    session.result(calls[2]["id"], "It died", error=True)

    assert placed(rig.export()) == {
        "A": ("Subagent[reviewer] Turn 1", calls[0]["id"], "agent_id"),
        "B": ("Subagent[reviewer] Turn 1", calls[1]["id"], "prompt"),
        "C, reworded": ("Subagent[reviewer] Turn 1", calls[2]["id"], "time"),
    }


def test_workflow_agents_share_the_call_that_names_their_run(rig, session):
    session.prompt("Review.")
    call = session.start_tool("Workflow", {"script": "..."})
    session.result(call, "Launched", toolUseResult={"status": "async_launched", "runId": "wf_1", "taskId": "w1"})
    session.turn()
    for prompt in "AB":
        agent = session.agent(folder="subagents/workflows/wf_1")
        agent.prompt(prompt)
        agent.answer("Fine.")
    agent.path.with_name("journal.jsonl").write_text('{"type": "started"}\n')

    assert {link[1:] for link in placed(rig.export()).values()} == {(call, "run_id")}
    assert len(placed(rig.langfuse.spans)) == 2


def test_more_work_goes_under_the_call_that_gave_it(rig, session):
    session.prompt("Ask.")
    first = session.start_tool("Agent", {"prompt": "Stock?"})
    agent = session.agent(first)
    agent.prompt("Stock?")
    agent.answer("Four.")
    session.result(first, "Four.", toolUseResult={"status": "completed", "agentId": agent.agent_id})
    session.prompt("Ask again.")
    second = session.start_tool("SendMessage", {"to": agent.agent_id, "message": "Mugs?"})
    session.result(second, "Resumed", toolUseResult={"resumedAgentId": agent.agent_id})
    agent.prompt("Mugs?", isMeta=True, origin={"kind": "coordinator"})
    agent.answer("Waiting for a child.")
    agent.prompt("The child is done.", isMeta=True, origin={"kind": "task-notification"})
    agent.answer("Two.")

    assert placed(rig.export()) == {
        "Stock?": ("Subagent[Explore] Turn 1", first, "tool_use_id"),
        "Mugs?": ("Subagent[Explore] Turn 2", second, "agent_id"),
        "The child is done.": ("Subagent[Explore] Turn 3", second, "woken"),
    }


def test_a_forked_agent_does_not_repeat_the_call_that_it_opens_with(rig, session):
    session.prompt("Fork.")
    launch = tool_use("Agent", {"prompt": "Draft"})
    message_id = session.call(launch)
    fork = session.agent(launch["id"], type="fork")
    fork.write({"type": "fork-context-ref", "parentSessionId": session.id})
    fork.call(launch, id=message_id, stop=None)
    fork.prompt([{"type": "tool_result", "tool_use_id": launch["id"], "content": "That fork is you."}, text("Draft")])
    fork.answer("Drafted.")
    session.result(launch["id"], "Launched", toolUseResult={"status": "async_launched", "agentId": fork.agent_id})

    spans = rig.export()

    assert [span.output for span in spans if span.kind == "tool"] == ["Launched"]
    assert sum(span.kind == "generation" for span in spans) == 2
    assert placed(spans) == {"Draft": ("Subagent[fork] Turn 1", launch["id"], "tool_use_id")}


def test_sidechains_in_the_main_file_are_told_apart_even_with_one_prompt(rig, session):
    session.prompt("Review twice.")
    calls = [task("Review"), task("Review")]
    session.call(*calls)
    for call, report in zip(reversed(calls), ("second", "first"), strict=True):
        session.prompt("Review", isSidechain=True, parentUuid=None)
        session.answer(report, isSidechain=True, stop=None)
        session.result(call["id"], report)

    spans = rig.export()

    outputs = {span.id: span.output for span in spans}
    agents = [span for span in spans if span.name.startswith("Subagent")]
    assert sorted((span.output, outputs[span.parent_id]) for span in agents) == [("first",) * 2, ("second",) * 2]


def test_an_agent_that_no_call_launched_is_a_trace_of_its_session(rig, session):
    session.turn()
    agent = session.agent()
    agent.path = session.path.with_name(agent.path.name)
    agent.prompt("Warmup", sessionId="the-session-before")
    agent.answer("Ready.")

    spans = rig.export()

    assert placed(spans) == {"Warmup": ("Subagent[Warmup] Turn 1", None, "none")}
    assert {span.session_id for span in spans} == {session.id}


def progress_session(session, *, with_file):
    session.prompt("Review.")
    call = session.start_tool("Task", {"prompt": "Look", "subagent_type": "reviewer"})
    agent = session.agent()
    agent.prompt("Look")
    agent.call(text("Reading."), read := tool_use("Read", {"file_path": "a.py"}), stop=None)
    agent.result(read["id"], "x = 1")
    usage = {"input_tokens": 50, "output_tokens": 5}
    agent.answer("Fine.", usage=usage, id=new_id("msg"))
    rows = [json.loads(line) for line in agent.path.read_text().splitlines()]
    for row in (rows[0], rows[2], rows[3]):
        data = {"type": "agent_progress", "agentId": agent.agent_id, "message": row}
        session.row("progress", data=data, parentToolUseID=call)
    session.result(call, "Fine.", toolUseResult={"status": "completed", "agentId": agent.agent_id, "usage": usage})
    if not with_file:
        agent.path.unlink()
    return call


def test_an_agent_counts_the_same_from_progress_rows_as_from_its_file(rig):
    sessions = {rig.transcript(): with_file for with_file in (True, False)}
    calls = {session: progress_session(session, with_file=with_file) for session, with_file in sessions.items()}

    spans = rig.export()

    for session, call in calls.items():
        own = [span for span in spans if span.session_id == session.id]
        assert placed(own)["Look"][:2] == ("Subagent[reviewer] Turn 1", call)
        assert [span.output for span in own if span.name == "Tool: Read"] == ["x = 1"]
        assert sorted((span.model, span.usage["input"]) for span in own if span.usage) == [
            (MODEL, 10),
            (MODEL, 10),
            (MODEL, 50),
        ]


def test_a_named_transcript_brings_its_own_agents_and_no_others(rig, session):
    session.prompt("Look.")
    session.delegate("Mine")
    other = rig.transcript()
    other.prompt("Not this.")
    for owner, prompt in ((session, "Mine too"), (other, "Not mine")):
        flat = owner.agent()
        flat.path = session.path.with_name(flat.path.name)
        flat.prompt(prompt)
        flat.answer("Ready.")

    assert set(placed(rig.export("--transcript", session.path, "--no-watch"))) == {"Mine", "Mine too"}


def test_a_session_of_many_slices_frees_its_agents_early_and_gives_the_same(rig, session, monkeypatch):
    session.prompt("Review.")
    for n in range(12):
        session.delegate(f"Part {n}")
    call = session.start_tool("Task", {"prompt": "No id"})
    agent = session.agent()
    agent.prompt("No id")
    agent.delegate("Nested")
    agent.answer("Fine.")
    session.result(call, "Fine.")
    session.exit({MODEL: (1000, 2000, 30000)})
    whole, held, read_the_rest = record(rig), [], Settling._read_the_rest

    def counting(settling):
        read_the_rest(settling)
        held.append(len(settling._update.files))

    monkeypatch.setattr("cc_langfuse.ingest.reader.BULK_SLICE_BYTES", 1)
    monkeypatch.setattr(Settling, "_read_the_rest", counting)

    assert record(rig, state="sliced") == whole
    assert max(held) <= 4
