"""A full disk, an unreadable file and a corrupt store are explained, and lose nothing that is still on disk."""

import resource
import sys

import pytest

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.store.database import Store
from cc_langfuse.transcripts import tail
from cc_langfuse.turns.assembler import Assembler
from tests.support.langfuse_double import assert_each_once
from tests.support.recording import contents
from tests.support.rig import wait_until


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_the_daemon_waits_out_a_full_disk(rig):
    langfuse, session = rig.langfuse, rig.transcript()
    daemon = rig.watch()
    session.turn()
    wait_until(lambda: "emitted" in rig.log)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))

    session.turn("Written while the disk is full")
    wait_until(lambda: "the disk may be full" in rig.output)
    assert len(langfuse.spans) == 3
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    wait_until(lambda: len(langfuse.spans) >= 6)
    assert_each_once(langfuse.spans, 6)
    assert "Traceback" not in rig.output


@pytest.mark.parametrize("where", ["header", "pages"])
def test_a_corrupt_store_is_kept_and_replaced_and_nothing_is_sent_twice(rig, where):
    session = rig.transcript()
    session.turn()
    rig.export()
    store = rig.state / "langfuse_watcher.db"
    data = store.read_bytes()
    store.write_bytes(
        b"junk" * 25 + data[100:] if where == "header" else data[:49_152] + b"\xff" * (len(data) - 49_152)
    )
    session.turn()

    assert "The store is corrupt" in rig.drain().stderr

    assert_each_once(rig.langfuse.spans, 6)
    assert list(rig.state.glob("langfuse_watcher.db.corrupt-*"))


def test_damage_that_only_a_report_meets_is_mended_by_the_next_run(rig):
    session = rig.transcript()
    session.turn()
    rig.drain()
    path = rig.settings().store_path
    with Store(path) as store:
        (page,) = store.db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'payloads'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 16_384)
        file.write(b"\xff" * 100)

    assert "restart the watcher" in rig.run("export", session.id, check=False).stderr
    rig.drain()

    assert "Fix the build." in rig.run("export", session.id).stdout


def test_a_store_from_a_later_release_is_refused_and_left_alone(rig):
    with Store(rig.settings().store_path) as store:
        store.db.execute("PRAGMA user_version = 99")

    refused = rig.drain(check=False)

    assert refused.returncode == 1
    assert "store format 99" in refused.stderr
    assert not list(rig.state.glob("*corrupt*"))


def read_twice(rig, monkeypatch):
    """Reads with the fault in place, then without it. Gives the problems and the prompts after each."""
    settings, results = rig.settings(), []
    with Store(settings.store_path) as store:
        for _ in range(2):
            reader = Reader(store, settings, Scope(settings.watch_dirs))
            reader.catch_up()
            prompts = sorted(one["input"] for one in contents(store).values() if one.get("kind") == "prompt")
            results.append((" ".join(reader.tally.problems.values()), prompts))
            monkeypatch.undo()
    return results


def test_an_unreadable_file_is_named_and_read_once_it_can_be(rig):
    locked = rig.transcript()
    locked.turn("Locked")
    rig.transcript().turn("Open")

    def refusing(path, *arguments, **options):
        # File modes do not stop root, which runs the tests in CI.
        if path == str(locked.path):
            raise PermissionError(13, "Permission denied", path)
        return open(path, *arguments, **options)

    fault = pytest.MonkeyPatch()
    fault.setattr(tail, "open", refusing, raising=False)
    (problem, before), after = read_twice(rig, fault)

    assert f"Cannot read {locked.path}: Permission denied" in problem
    assert (before, after) == (["Open"], ("", ["Locked", "Open"]))


def test_a_fault_of_ours_in_one_session_spares_the_others(rig):
    sessions = [rig.transcript() for _ in range(3)]
    for session, prompt in zip(sessions, "ABC", strict=True):
        session.turn(prompt)
    feed = Assembler.feed

    def failing(self, rows):
        feed(self, rows)
        if any(getattr(row, "text", "") == "B" for row in rows):
            raise KeyError("B")

    fault = pytest.MonkeyPatch()
    fault.setattr(Assembler, "feed", failing)
    (problem, before), after = read_twice(rig, fault)

    assert f"Session {sessions[1].id} could not be read" in problem
    assert (before, after) == (["A", "C"], ("", ["A", "B", "C"]))
