"""When silence ends a turn, and what the Claude Code process has to say about it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.store.database import Store
from cc_langfuse.transcripts import processes
from tests.support.recording import contents, record

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MINUTE, HOUR = 60, 3600


def quiet_for(session, seconds):
    for path in session.path.parent.rglob("*.jsonl"):
        os.utime(path, (time.time() - seconds,) * 2)


def announce(rig, session, pid, **fields):
    """Writes the file that a running Claude Code keeps."""
    start = Path(f"/proc/{os.getpid()}/stat").read_text().rpartition(")")[2].split()[19]
    known = {"pid": pid, "sessionId": session.id, "procStart": start, "pidDomain": processes._linux_domain()}
    (rig.home / ".claude" / "sessions").mkdir(exist_ok=True)
    (rig.home / ".claude" / "sessions" / f"{pid}.json").write_text(json.dumps(known | {"status": "busy"} | fields))


def dead_pid():
    process = subprocess.Popen([sys.executable, "-c", ""])
    process.wait()
    return process.pid


def is_final(found, kind="turn"):
    return [one.get("final", False) for one in found.values() if one.get("kind") == kind][-1]


def with_stop_hooks(session):
    session.answer("Earlier.")
    session.row("system", subtype="stop_hook_summary", hookErrors=[])
    session.prompt("Next.")
    session.answer("Done.")


@pytest.mark.parametrize(
    ("last_rows", "still_open_s", "closed_s"),
    [
        (lambda session: session.answer("Done."), 0, 3),
        (lambda session: session.answer("Done.", stop=None), MINUTE, 6 * MINUTE),
        (with_stop_hooks, MINUTE, 6 * MINUTE),
        (lambda session: session.bash("ls"), 10 * MINUTE, HOUR),
        (lambda session: session.start_tool("Bash", {"command": "make"}), 5 * HOUR, 7 * HOUR),
    ],
    ids=["end_turn", "no stop reason", "stop hooks", "no answer", "open tool"],
)
def test_the_less_finished_a_turn_looks_the_longer_it_stays_open(rig, session, last_rows, still_open_s, closed_s):
    session.prompt("Go.")
    last_rows(session)

    quiet_for(session, still_open_s - 60 * (still_open_s == 0))
    assert not is_final(record(rig, "watch"))
    quiet_for(session, closed_s)
    assert is_final(record(rig, "watch"))


def test_a_call_without_a_stop_reason_waits_for_its_next_row(rig, session):
    session.prompt("Go.")
    session.bash("ls", stop=None)
    quiet_for(session, MINUTE)

    found = record(rig, "watch")

    assert (is_final(found, "tool"), is_final(found, "generation")) == (True, False)


@linux_only
@pytest.mark.parametrize(
    ("process", "quiet_s", "closed"),
    [
        (lambda: {"pid": os.getpid()}, 48 * HOUR, False),
        (lambda: {"pid": dead_pid()}, 5, True),
        (lambda: {"pid": os.getpid(), "procStart": "1"}, 5, True),
        (lambda: {"pid": dead_pid(), "pidDomain": "linux:elsewhere:pid:[1]"}, HOUR, False),
    ],
    ids=["alive", "killed", "pid reused", "in a container"],
)
def test_an_open_tool_call_follows_its_process(rig, session, process, quiet_s, closed):
    session.prompt("Build.")
    session.start_tool("Bash", {"command": "make"})
    announce(rig, session, **process())
    quiet_for(session, quiet_s)

    assert is_final(record(rig, "watch"), "tool") == closed


@linux_only
def test_a_session_shows_that_it_waits_for_approval(rig, session):
    session.prompt("Delete it.")
    session.start_tool("Bash", {"command": "rm x"})
    announce(rig, session, dead_pid())
    announce(rig, session, os.getpid(), status="waiting")

    assert '"waiting"' in rig.run("sessions", "--json").stdout


@linux_only
def test_once_delivers_finished_and_killed_runs_and_counts_what_is_open(rig):
    finished, old, killed, running = (rig.transcript() for _ in range(4))
    for session in (finished, old, killed, running):
        session.prompt("Go.")
    finished.answer("Done.")
    finished.exit()
    old.answer("Done.", stop=None)
    for session in (killed, running):
        session.start_tool("Bash", {"command": "make"})
    announce(rig, killed, dead_pid())
    langfuse = rig.langfuse

    said = rig.run("--once", "--no-watch").stdout

    roots = {span.session_id: span.level for span in langfuse.spans if not span.parent_id}
    assert roots == {finished.id: "DEFAULT", old.id: "DEFAULT", killed.id: "WARNING"}
    assert "1 turn still open" in said


def test_a_clock_jump_or_a_sleeping_laptop_closes_nothing(rig, session, monkeypatch):
    session.prompt("Build.")
    session.start_tool("Bash", {"command": "make"})
    settings = rig.settings()
    with Store(settings.store_path) as store:
        reader = Reader(store, settings, Scope(settings.watch_dirs))
        reader.catch_up()
        tomorrow, monotonic = time.time() + 24 * HOUR, time.monotonic

        monkeypatch.setattr(time, "time", lambda: tomorrow)
        reader.catch_up()
        assert not is_final(contents(store), "tool")

        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 7 * HOUR)
        reader.catch_up()
        assert is_final(contents(store), "tool")


def test_rows_after_a_close_join_the_trace_and_complete_the_local_record(rig, session):
    session.prompt("Build.")
    call = session.start_tool("Bash", {"command": "make"})
    rig.export()
    session.result(call, "built")
    session.answer("Built.")

    spans = rig.export()

    assert sorted(span.kind for span in spans) == ["agent", "event", "generation", "generation", "tool"]
    assert len({span.trace_id for span in spans}) == 1
    assert record(rig) == record(rig, state="fresh")


def test_a_subagent_that_answered_ends_as_soon_as_its_call_returns(rig, session):
    session.prompt("Look.")
    session.delegate()
    quiet_for(session, -60)

    assert is_final(record(rig, "watch"), "agent")


def test_a_subagent_without_a_stop_reason_ends_with_its_call(rig, session):
    session.prompt("Look.")
    call = session.start_tool("Agent", {"prompt": "Look"})
    agent = session.agent(call)
    agent.prompt("Look")
    agent.answer("Seen.", stop=None)
    quiet_for(session, 5)
    assert not is_final(record(rig, "watch"), "agent")

    session.result(call, "Seen.")

    assert is_final(record(rig, "watch"), "agent")
