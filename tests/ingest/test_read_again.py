"""After an upgrade, local rows are corrected, and no destination is sent anything again."""

import pytest

from cc_langfuse.store.database import Store
from tests.operate.stores import busy_turn, days_ago, exported
from tests.support.langfuse_double import Fault, assert_each_once
from tests.support.rig import wait_until
from tests.support.sessions import MODEL, USAGE, new_id, text, tool_use

MISCOUNTED = "UPDATE observations SET output_tokens = 1 WHERE kind = 'generation'"
MISSED_A_TOOL = "DELETE FROM observations WHERE name = 'Tool: Bash'"
OTHER_IDS = "UPDATE observations SET id = substr(hex(id), 1, 16) WHERE subtype = 'unlogged'"


def as_an_earlier_reader_left_it(rig, *mistakes):
    with Store(rig.settings().store_path) as store, store.transaction():
        for statement in (*mistakes, "UPDATE files SET reader_version = reader_version - 1"):
            assert store.db.execute(statement).rowcount
        store.db.execute("DELETE FROM payloads WHERE n NOT IN (SELECT n FROM observations)")


@pytest.mark.parametrize("mistake", [MISCOUNTED, MISSED_A_TOOL, OTHER_IDS])
def test_rows_are_corrected_and_only_new_work_is_sent(rig, session, mistake):
    busy_turn(session).exit({MODEL: (900, 900, 9000)})
    sent, right = len(rig.export()), exported(rig)
    as_an_earlier_reader_left_it(rig, mistake)
    session.turn("After the upgrade.")

    spans = rig.export()

    assert exported(rig).items() >= right.items()
    assert len(exported(rig)) == len(right) + 3
    assert_each_once(spans, sent + 3)
    assert rig.json("status")["backlog"] == 0
    assert rig.json("verify")["ok"]


def test_a_new_destination_gets_the_corrected_rows(rig, session):
    busy_turn(session)
    count = len(rig.export())
    as_an_earlier_reader_left_it(rig, MISSED_A_TOOL)
    rig.drain()
    rig.langfuse.public_key, rig.langfuse.project_id = "pk-lf-other", "project-two"

    assert_each_once(rig.export(LANGFUSE_PUBLIC_KEY="pk-lf-other")[count:], count)


def test_what_waited_is_sent_as_corrected(rig, session):
    session.turn()
    rig.langfuse.script(Fault(401))
    rig.drain(check=False)
    as_an_earlier_reader_left_it(rig, MISCOUNTED)

    spans = rig.export()

    assert_each_once(spans, 3)
    assert sum(span.usage.get("output", 0) for span in spans) == USAGE["output_tokens"]


def test_what_was_open_goes_on(rig, session):
    session.prompt("Build.")
    message, call = new_id("msg"), tool_use("Bash", {"command": "make"})
    session.call(text("I will."), stop=None, id=message, usage=USAGE | {"output_tokens": 1})
    rig.run("sessions")
    as_an_earlier_reader_left_it(rig)
    session.call(call, id=message)
    session.result(call["id"], "built")
    session.answer("Built.")

    spans = rig.export()

    assert_each_once(spans, 5)
    assert [span.usage["output"] for span in spans if span.usage] == [USAGE["output_tokens"]] * 2
    assert {span.level for span in spans} == {"DEFAULT"}


@pytest.mark.parametrize("left", ["nothing", "no agent", "the first turn"])
def test_what_the_transcripts_no_longer_hold_stays(rig, session, left):
    session.turn()
    first = session.path.read_bytes()
    busy_turn(session)
    count, before = len(rig.export()), exported(rig)
    as_an_earlier_reader_left_it(rig)
    if left != "the first turn":
        next(rig.projects.rglob("agent-*.jsonl")).unlink()
    if left != "no agent":
        session.path.write_bytes(first) if left == "the first turn" else session.path.unlink()

    assert_each_once(rig.export(), count)
    assert exported(rig) == before
    assert rig.json("status")["unread_sessions"] == 0


def test_pruned_text_stays_pruned(rig):
    busy_turn(rig.transcript(start=days_ago(50)), "Old words.")
    rig.drain()
    rig.run("prune", "--older-than", "30d")
    pruned = exported(rig)
    as_an_earlier_reader_left_it(rig, MISCOUNTED)

    rig.drain()

    assert exported(rig) == pruned


def test_a_state_of_another_version_is_not_decoded(rig, session):
    session.prompt("Build.")
    call = session.start_tool("Bash", {"command": "make"})
    assert rig.langfuse
    rig.run("--once")
    as_an_earlier_reader_left_it(rig, "UPDATE files SET state = x'c1', state_version = 99")
    session.result(call, "built")
    session.answer("Built.")

    assert_each_once(rig.export(), 5)
    assert [span.output for span in rig.langfuse.named("Tool: Bash")] == ["built"]


def test_the_watcher_corrects_rows_in_the_background(rig, session):
    busy_turn(session)
    rig.drain()
    right = exported(rig)
    as_an_earlier_reader_left_it(rig, MISCOUNTED)

    rig.watch()

    wait_until(lambda: exported(rig) == right)
