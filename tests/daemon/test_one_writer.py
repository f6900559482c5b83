"""Each guard between processes has a test here that fails without it."""

import shutil
import subprocess
import threading
import time
from contextlib import closing

import psutil
import pytest
from msgspec.structs import replace

from cc_langfuse.daemon.locks import Lock
from cc_langfuse.delivery.batches import Batches
from cc_langfuse.delivery.sender import Sender
from cc_langfuse.findings import analyser
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.policy import Rules
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import get_session, save_session
from tests.operate.stores import state_bytes, store_of
from tests.support.langfuse_double import OBSERVATIONS, TRACES, Fault, assert_each_once
from tests.support.recording import contents
from tests.support.rig import wait_until

# How long a process is watched for something that it must not do.
A_WHILE_S = 1.5


def holding(path, role):
    lock = Lock(path)
    assert lock.acquire(role)
    return closing(lock)


def writer(rig):
    holder = Lock(rig.settings().writer_lock_path).last_holder()
    return holder and holder.pid


def stored(rig):
    with Store(rig.settings().store_path) as store:
        return contents(store)


def test_a_second_watcher_is_refused(rig):
    first = rig.watch()
    assert f"already running (PID {first.pid})" in rig.run(check=False).stderr


@pytest.mark.parametrize(("lock", "role"), [("lock_path", "once"), ("writer_lock_path", "report")])
def test_once_waits_for_another_run_and_for_a_report(rig, lock, role):
    rig.transcript().turn()
    assert rig.langfuse
    with holding(getattr(rig.settings(), lock), role):
        run = rig.start("--once", "--finalize")
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(A_WHILE_S * 2)
        assert not stored(rig)
    assert run.wait(60) == 0
    assert_each_once(rig.langfuse.spans, 3)


@pytest.mark.parametrize(("lock", "role"), [("writer_lock_path", "page"), ("lock_path", "watcher")])
def test_a_report_does_not_read_beside_another_writer_or_one_that_is_starting(rig, lock, role):
    rig.transcript().turn()
    with holding(getattr(rig.settings(), lock), role):
        assert rig.json("sessions") == []
    assert len(rig.json("sessions")) == 1


@pytest.mark.parametrize("own_state", [False, True], ids=["one state folder", "a state folder each"])
def test_jobs_that_share_a_home_all_succeed_and_double_nothing(rig, own_state):
    # Langfuse cannot yet show what the others sent.
    rig.langfuse.readable_after_s = 2
    for _ in range(6):
        rig.transcript().turn()

    jobs = [
        rig.start("--once", "--finalize", "--state-dir", f"state-{n * own_state}", CC_LANGFUSE_READBACK_DELAY_S="20")
        for n in range(4)
    ]

    assert [job.wait(120) for job in jobs] == [0] * 4, rig.output
    assert_each_once(rig.langfuse.spans, 18)


def test_once_is_one_process(rig):
    rig.transcript().turn()
    rig.langfuse.script(Fault(200, stored=True, delay_s=A_WHILE_S))
    run = rig.start("--once", "--finalize")
    wait_until(lambda: rig.langfuse.spans)
    assert psutil.Process(run.pid).children() == []


def test_open_gives_way_to_a_watcher_and_takes_over_after_it(rig):
    page = rig.start("open", "--no-browser", CC_LANGFUSE_USER_ID="shell")
    wait_until(lambda: writer(rig) == page.pid, "open to read")
    assert rig.langfuse

    watcher = rig.watch("--no-web", CC_LANGFUSE_USER_ID="service")
    rig.transcript().turn()
    wait_until(lambda: len(rig.langfuse.spans) == 3)
    watcher.terminate()
    rig.transcript().turn()

    wait_until(lambda: len(stored(rig)) == 8, "open to read again")
    assert {span.attributes["user.id"] for span in rig.langfuse.spans} == {"service"}


@pytest.mark.parametrize("second_store", [[], ["--state-dir", "other"]])
def test_labels_are_those_of_the_run_that_first_sends_part_of_a_trace(rig, second_store):
    session = rig.transcript()
    session.prompt("Build.")
    call = session.start_tool("Bash", {"command": "make"})
    rig.run("sessions", CC_LANGFUSE_USER_ID="report")
    assert rig.langfuse
    rig.run("--once", CC_LANGFUSE_USER_ID="first")
    session.result(call, "built")
    session.answer("Built.")

    spans = rig.export(*second_store, CC_LANGFUSE_USER_ID="second")

    assert [span.attributes["user.id"] for span in spans] == ["first"] * 5


def test_no_command_rewrites_a_watchers_findings_or_prices(rig, laptop):
    session = rig.transcript()
    session.prompt("Build.")
    for _ in range(3):
        session.bash("make", "failed", error=True)
    rig.watch()
    wait_until(lambda: rig.json("findings"))
    (rig.home / "dear.toml").write_text('["claude-sonnet-4-5"]\ninput = 1000\noutput = 1000\n')
    shell = {"CC_LANGFUSE_FAILURE_LOOP_ROUNDS": "9", "CC_LANGFUSE_PRICES": str(rig.home / "dear.toml")}
    laptop.transcript().turn()
    laptop.drain()

    for command in (
        ["usage"],
        ["export", session.id, "--format", "graph"],
        ["prune", "--older-than", "30d"],
        ["merge", store_of(laptop)],
    ):
        rig.run(*command, **shell)
        with Store(rig.settings().store_path) as store:
            assert store.db.execute("SELECT count(*) FROM findings WHERE value > 0").fetchone() == (1,)
            assert store.db.execute("SELECT sum(cost) < 0.01 FROM observations").fetchone() == (1,)


@pytest.mark.parametrize("deleted", ["", "langfuse_watcher.db", "langfuse_watcher_instance.lock"])
def test_a_watcher_notices_that_its_store_or_lock_was_deleted(rig, deleted):
    langfuse, session = rig.langfuse, rig.transcript()
    watcher = rig.watch()
    session.turn()
    wait_until(lambda: "emitted" in rig.log)

    if deleted:
        for path in rig.state.glob(f"{deleted}*"):
            path.unlink()
    else:
        shutil.rmtree(rig.state)
    wait_until(lambda: "Starting anew" in rig.output)
    session.turn()

    wait_until(lambda: len(langfuse.spans) >= 6)
    assert f"PID {watcher.pid}" in rig.drain(check=False).stderr
    assert len(rig.run("export").stdout.splitlines()) == 6
    assert_each_once(langfuse.spans, 6)


@pytest.mark.parametrize("backed_up", ["when all was sent", "in an outage"])
def test_a_backup_restored_on_another_machine_doubles_nothing(rig, backed_up):
    session = rig.transcript()
    session.turn()
    rig.export()
    if backed_up == "in an outage":
        session.turn()
        rig.langfuse.script(Fault(401))
        rig.drain(check=False)
    backup = shutil.copytree(rig.state, rig.home / "backup")
    session.turn()
    count = len(rig.export())

    # Without the journal, only Langfuse knows what was sent since.
    shutil.rmtree(rig.home / ".local")
    shutil.rmtree(rig.state)
    backup.rename(rig.state)
    session.turn()

    assert_each_once(rig.export(), count + 3)


def test_two_watchers_over_one_projects_folder_double_nothing(rig):
    langfuse, session = rig.langfuse, rig.transcript()
    langfuse.readable_after_s = 600
    rig.watch("--no-web", CC_LANGFUSE_READBACK_DELAY_S="600")
    rig.start("--no-web", "--state-dir", "other", CC_LANGFUSE_READBACK_DELAY_S="600")
    wait_until(lambda: rig.output.count("Sending to") == 2)

    for _ in range(3):
        session.turn()

    for state in (rig.state, "other"):
        wait_until(lambda state=state: rig.json("status", "--state-dir", state)["sessions"][:1], "the session")
        wait_until(lambda state=state: rig.json("status", "--state-dir", state)["sessions"][0]["turn_count"] == 3)
    assert_each_once(langfuse.spans, 9)


def test_a_session_stays_with_the_process_that_is_sending_it(rig):
    langfuse, session = rig.langfuse, rig.transcript()
    session.turn()
    rig.export()
    session.turn()

    rig.drain("--state-dir", "other")

    first, second = (request.arrived for request in langfuse.requests_to(TRACES))
    assert second - first > 2.5
    assert_each_once(langfuse.spans, 6)


@pytest.mark.parametrize("late", ["read-back", "post"])
def test_an_answer_about_spans_that_a_repair_has_sent_meanwhile_doubles_nothing(rig, late):
    langfuse = rig.langfuse
    rig.transcript().turn()
    if late == "post":
        path, answer = TRACES, Fault(429, delay_s=5)
        langfuse.script(answer)
    else:
        path, answer = OBSERVATIONS, Fault(200, body=b'{"data": [], "meta": {}}', delay_s=5)
        langfuse.script(Fault(500))
        langfuse.script(None, answer, path=path)
    rig.watch()
    asked = wait_until(lambda: langfuse.requests_to(path)[late == "read-back" :])[0]

    # With another home the two share no journal, only the store.
    rig.run("verify", "--repair", "--state-dir", rig.state, HOME=str(rig.home / "another"))

    time.sleep(max(0, asked.arrived + answer.delay_s - time.monotonic()) + A_WHILE_S * 2)
    assert_each_once(langfuse.spans, 3)


@pytest.mark.parametrize("then", ["names a kept-back folder", "is not read to its end"])
def test_a_session_is_judged_as_it_is_when_its_batch_is_taken(rig, monkeypatch, then):
    session, take = rig.transcript(), Batches._take
    session.prompt("Build.")
    rig.run("sessions")
    langfuse, settings = rig.langfuse, rig.settings(CC_LANGFUSE_EXCLUDE_PROJECTS="client-a")

    def after_more_rows(batches, queue):
        if then == "names a kept-back folder":
            session.common["cwd"] = "/work/client-a"
        session.bash("cat private-plan")
        rig.run("sessions")
        with Store(settings.store_path) as store, store.transaction():
            save_session(store, replace(get_session(store, session.id), unread=then == "is not read to its end"))
        return take(batches, queue)

    monkeypatch.setattr(Batches, "_take", after_more_rows)
    Sender(settings, Rules.of(settings, Scope(settings.watch_dirs))).drain(threading.Event())

    assert langfuse.spans == []
    assert rig.json("sessions")[0]["tool_calls"] == 1


def test_rows_that_were_read_just_before_forget_are_not_stored(rig, monkeypatch):
    session, settings = rig.transcript(), rig.settings()
    session.turn()
    rig.drain()
    session.turn("forgotten words")
    read_ahead = Reader._read_ahead

    def then_forget(reader):
        monkeypatch.setattr(Reader, "_read_ahead", read_ahead)
        sliced = read_ahead(reader)
        rig.run("forget", session.id)
        return sliced

    monkeypatch.setattr(Reader, "_read_ahead", then_forget)
    with holding(settings.writer_lock_path, "watcher"), Store(settings.store_path) as store:
        Reader(store, settings, Scope(settings.watch_dirs)).catch_up()

    assert b"forgotten words" not in state_bytes(rig)


def test_findings_that_were_drawn_just_before_forget_are_not_stored(rig, monkeypatch):
    session, settings = rig.transcript(), rig.settings()
    session.prompt("Push.")
    session.bash("git push --force forgotten-words")
    analyse = analyser._analyse

    def then_forget(*arguments):
        done = analyse(*arguments)
        rig.run("forget", session.id)
        return done

    monkeypatch.setattr(analyser, "_analyse", then_forget)
    with holding(settings.writer_lock_path, "watcher"), Store(settings.store_path) as store:
        Reader(store, settings, Scope(settings.watch_dirs)).catch_up()
        analyser.refresh_findings(store, settings)

    assert b"forgotten-words" not in state_bytes(rig)
