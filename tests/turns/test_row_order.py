"""Rows that reach the file in another order than they happened in."""

import os
import time

import pytest

from tests.support.recording import record
from tests.support.sessions import text, tool_use


def request(session, id, when=None):
    row = {"type": "api-request", "id": id, "timestamp": when or session.stamp(), "querySource": "main"}
    return session.write(row)


def named(found, name):
    return [one for one in found.values() if one["name"] == name and "kind" in one]


def test_a_request_written_after_its_reply_is_no_retry_and_reopens_nothing(rig, session):
    session.prompt("Go.")
    asked = session.stamp()
    call = session.start_tool("Bash", {"command": "ls"}, requestRef="one")
    request(session, "one", asked)
    session.result(call, "ok")
    asked = session.stamp()
    session.answer("Done.", requestRef="two")
    request(session, "two", asked)

    found = record(rig, "once")

    assert named(found, "API Error") == []
    [turn] = named(found, "Claude Code - Turn 1")
    assert (turn["final"], turn["level"]) == (True, "DEFAULT")


def test_a_request_ahead_of_the_reply_before_it_is_no_retry(rig, session):
    session.prompt("Go.")
    request(session, "one")
    replied, returned = session.stamp(), session.stamp()
    request(session, "two")
    answered = session.stamp()
    call = session.start_tool("Bash", {"command": "ls"}, requestRef="one", timestamp=replied)
    session.result(call, "ok", timestamp=returned)
    session.answer("Done.", requestRef="two", timestamp=answered)

    found = record(rig)

    assert named(found, "API Error") == []
    assert [one["end_ms"] - one["start_ms"] for one in found.values() if one.get("kind") == "generation"] == [1000] * 2


def test_a_request_ahead_of_its_prompt_belongs_to_that_prompt(rig, session):
    session.prompt("First.")
    session.answer("Done.")
    session.prompt("<command-name>/model</command-name>")
    session.prompt("<local-command-stdout>Set</local-command-stdout>")
    typed = session.stamp()
    request(session, "two")
    session.prompt("Second.", timestamp=typed)
    session.answer("Done.", requestRef="two")

    spans = rig.export()

    assert sorted(span.input for span in rig.langfuse.named("User Prompt")) == ["First.", "Second."]
    assert {span.level for span in spans} == {"DEFAULT"}


def test_retries_show_while_no_reply_comes(rig, session):
    session.prompt("Go.")
    for attempt in range(6):
        request(session, f"try {attempt}")

    assert len(named(record(rig, "watch"), "API Error")) == 3
    assert len(named(record(rig), "API Error")) == 5


def test_a_result_ahead_of_its_call_completes_it(rig, session):
    session.prompt("Go.")
    block = tool_use("Edit", {"file_path": "a.py"})
    id = session.call(text("Editing."))
    asked = session.stamp()
    session.result(block["id"], "Edited")
    session.call(block, id=id, timestamp=asked)
    session.answer("Done.")

    spans = rig.export()

    assert [span.output for span in rig.langfuse.named("Tool: Edit")] == ["Edited"]
    assert {span.level for span in spans} == {"DEFAULT"}


@pytest.mark.parametrize(("marked", "level"), [({"streamCutCause": "server_error"}, "WARNING"), ({}, "ERROR")])
def test_a_stream_that_broke_after_a_tool_call_does_not_end_the_turn(rig, session, marked, level):
    session.prompt("Go.")
    call = session.start_tool("Bash", {"command": "ls"})
    session.call(text("API Error: Cut short"), model="<synthetic>", usage={}, **marked)
    assert not named(record(rig, "watch"), "Tool: Bash")[0].get("final")
    session.result(call, "a.py")
    session.answer("Done.")

    levels = {span.name: span.level for span in rig.export()}

    assert (levels["Claude Code - Turn 1"], levels["Tool: Bash"]) == ("DEFAULT", "DEFAULT")
    assert levels["API Error"] == level


def test_a_result_that_follows_the_closing_total_completes_its_call(rig, session):
    session.prompt("Go.")
    call = session.start_tool("Bash", {"command": "sleep 99"})
    session.exit()
    os.utime(session.path, (time.time() + 60,) * 2)
    assert not named(record(rig, "watch"), "Tool: Bash")[0].get("final")
    session.result(call, "Exit code 137", error=True)

    found = record(rig, "once")

    [tool], [turn] = named(found, "Tool: Bash"), named(found, "Claude Code - Turn 1")
    assert (tool["output"], turn["level"], turn["final"]) == ("Exit code 137", "WARNING", True)
