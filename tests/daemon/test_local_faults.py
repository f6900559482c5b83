"""A full disk, an unreadable file and a corrupt store are explained, and lose nothing that is still on disk."""

import os
import resource
import sys
import threading

import pytest

from cc_langfuse.daemon.catch_up import catch_up
from cc_langfuse.delivery.sender import Sender
from cc_langfuse.delivery.spans import SpanEncoder
from cc_langfuse.findings.analyser import Analyser
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.policy import Rules
from cc_langfuse.store.database import Store, no_progress, note_corrupt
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


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_is_read_like_any_other(rig):
    def odd_session(name):
        session = rig.transcript()
        session.path = rig.projects / os.fsdecode(b"caf\xe9") / os.fsdecode(name)
        session.turn()

    langfuse = rig.langfuse
    odd_session(b"\xff.jsonl")
    rig.watch()
    wait_until(lambda: len(langfuse.spans) == 3)
    odd_session(b"\xfe.jsonl")
    wait_until(lambda: len(langfuse.spans) == 6)
    rig.transcript().turn()
    wait_until(lambda: len(langfuse.spans) == 9)

    assert "File events are not available" not in rig.log
    assert rig.json("status")["session_count"] == len(rig.json("sessions")) == 3
    rig.run("doctor")


def test_a_fault_in_one_analysis_spares_the_others_and_shows_in_status(rig, monkeypatch):
    sessions = [rig.transcript() for _ in range(3)]
    for session in sessions:
        session.prompt("Push.")
        session.bash("git push --force")
    settings, read = rig.settings(), Analyser.read

    def failing(self, outlines):
        if self.progress.session_id == sessions[0].id:
            raise KeyError
        read(self, outlines)

    monkeypatch.setattr(Analyser, "read", failing)
    with Store(settings.store_path) as store:
        catch_up(store, settings, no_progress)

    assert {finding["session_id"] for finding in rig.json("findings")} == {one.id for one in sessions[1:]}
    assert f"Session {sessions[0].id} could not be analysed" in rig.run("status").stdout
    sessions[0].answer("Pushed.")
    assert len(rig.json("findings")) == 3
    assert rig.json("status")["problems"] == []


def test_a_fault_in_encoding_one_turn_spares_the_others_and_shows_in_status(rig, monkeypatch):
    faulty, sound = rig.transcript(), rig.transcript()
    for session in (faulty, sound):
        session.turn()
    rig.drain()
    langfuse, settings, encode = rig.langfuse, rig.settings(), SpanEncoder.encode_turn
    monkeypatch.setattr(SpanEncoder, "encode_turn", lambda *a: {}[0] if a[1].id == faulty.id else encode(*a))

    drained = Sender(settings, Rules.of(settings, Scope(settings.watch_dirs))).drain(threading.Event())

    assert "could not be encoded" in drained.problem
    assert {span.session_id for span in langfuse.spans} == {sound.id}
    assert f"session {faulty.id} could not be sent" in rig.run("status").stdout
    assert_each_once(rig.export(), 6)


def test_a_rebuild_that_meets_a_full_disk_is_tried_again_and_loses_nothing(rig):
    gone, forgotten = rig.transcript(), rig.transcript()
    gone.turn("Only the store has this.")
    forgotten.turn("Forgotten.")
    rig.drain()
    rig.run("forget", forgotten.id)
    gone.path.unlink()
    note_corrupt(rig.settings().store_path)
    assert rig.langfuse

    assert "the disk may be full" in rig.run_on_a_full_disk("--once", bytes_left=100_000).stderr

    assert [span.input for span in rig.export() if span.name == "User Prompt"] == ["Only the store has this."]
