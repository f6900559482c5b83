"""Copied history counts once, with the session that made it."""

import json
import os
from collections import Counter

import pytest

from tests.support.sessions import fork


def prompts_by_session(spans):
    assert len({span.id for span in spans}) == len(spans)
    return Counter(span.session_id for span in spans if span.name == "User Prompt")


@pytest.mark.parametrize("mark", ["request session", "old session id", "new uuids", "queued first"])
def test_the_original_keeps_its_turns_even_if_the_fork_looks_older(rig, session, mark):
    session.prompt("Shared")
    session.bash("ls")
    session.answer("Listed.")
    copy = fork(rig, session, mark)
    os.utime(copy.path, (copy.path.stat().st_mtime - 60,) * 2)

    spans = rig.export()

    assert prompts_by_session(spans) == {session.id: 1, copy.id: 1}
    assert Counter(span.kind for span in spans) == {"agent": 2, "event": 2, "generation": 3, "tool": 1}
    assert [span.name for span in spans if span.session_id == copy.id and not span.parent_id] == [
        "Claude Code - Turn 2"
    ]


def test_a_fork_of_a_fork_with_new_uuids_repeats_nothing(rig, session):
    session.turn("Shared")
    first = fork(rig, session, "new uuids")
    second = fork(rig, first, "new uuids")

    assert prompts_by_session(rig.export()) == {session.id: 1, first.id: 1, second.id: 1}


def test_with_no_original_the_copy_owns_the_history(rig, session):
    session.turn("Shared")
    copy = fork(rig, session, "request session")
    session.path.unlink()

    assert prompts_by_session(rig.export()) == {copy.id: 2}


def test_a_fork_does_not_close_the_turn_that_the_original_is_still_in(rig, session):
    session.prompt("Build.")
    build = session.start_tool("Bash", {"command": "make"})
    fork(rig, session, "request session").exit()
    langfuse = rig.langfuse
    rig.run("--once")
    session.result(build, "built")

    rig.drain()

    assert [(span.output, span.session_id) for span in langfuse.named("Tool: Bash")] == [("built", session.id)]


def test_a_copy_without_request_ids_and_with_new_times_counts_once(rig, session):
    session.prompt("Look.")
    session.bash("ls")
    session.answer("Seen.")
    fork = rig.transcript()
    for line in session.path.read_text().splitlines():
        row = {**json.loads(line), "sessionId": fork.id, "timestamp": fork.stamp()}
        fork.write({key: value for key, value in row.items() if key != "requestId"})
    fork.turn("Go on.")

    kinds = [span.kind for span in rig.export()]

    assert (kinds.count("generation"), kinds.count("tool"), kinds.count("agent")) == (3, 1, 2)


def test_a_fork_that_arrives_before_the_last_rows_of_its_original_leaves_them_to_it(rig, session):
    session.prompt("Look.")
    session.bash("ls")
    session.answer("Seen.")
    session.turn("More.")
    lines = session.path.read_text().splitlines(keepends=True)
    session.path.write_text(lines[0])
    fork = rig.transcript()
    for row in map(json.loads, lines):
        fork.write({**row, "sessionId": fork.id, **({"requestSessionId": session.id} if "requestId" in row else {})})
    fork.turn("Go on.")
    rig.run("--once")
    session.append("".join(lines[1:]).encode())

    sessions = Counter(span.attributes["session.id"] for span in rig.export())

    assert sessions == {session.id: 8, fork.id: 3}
