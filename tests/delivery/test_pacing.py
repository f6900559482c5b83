"""What goes first, how fast the general API is asked, and what a failing store or a jumping clock does."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from cc_langfuse.delivery import reconcile
from cc_langfuse.delivery.background import Backoff
from cc_langfuse.delivery.http import Transport, Unreachable
from cc_langfuse.delivery.langfuse import Api
from cc_langfuse.delivery.sender import Sender
from cc_langfuse.model import Scope, now_ms
from cc_langfuse.policy import Rules
from cc_langfuse.store.database import Store
from tests.support.langfuse_double import OBSERVATIONS, TRACES, Fault
from tests.support.rig import wait_until


def test_a_live_session_does_not_wait_behind_history(rig):
    rig.transcript(start=datetime.now(UTC) - timedelta(hours=2)).turn()
    rig.langfuse.script(Fault(200, delay_s=600))
    rig.watch()
    wait_until(lambda: rig.langfuse.requests_to(TRACES), "the history")
    rig.transcript().prompt("now")
    wait_until(lambda: rig.langfuse.spans, "the prompt")
    assert [span.input for span in rig.langfuse.spans] == ["now"]


def test_no_minute_has_more_than_30_general_requests(rig, monkeypatch):
    langfuse, clock, asked_at = rig.langfuse, [0.0], []
    fake_time = SimpleNamespace(monotonic=lambda: clock[0], sleep=lambda seconds: clock.append(clock.pop() + seconds))
    monkeypatch.setattr("cc_langfuse.delivery.langfuse.time", fake_time)
    langfuse.script(Fault(429, headers={"Retry-After": "7"}), path=OBSERVATIONS)
    with closing(Transport(rig.settings())) as transport:
        reader = Api(transport)
        for _ in range(70):
            assert not reader.may_hold_spans()
            asked_at.append(clock[0])
    assert asked_at[0] == 7
    assert all(later - earlier > 60 for earlier, later in zip(asked_at, asked_at[30:], strict=False))


def test_long_session_ids_do_not_make_a_url_that_a_proxy_refuses(rig):
    langfuse = rig.langfuse
    with closing(Transport(rig.settings())) as transport:
        assert not list(Api(transport).spans("sessionId", [f"会话记录-{n:040}" for n in range(150)]))
    assert max(len(request.target) for request in langfuse.requests) < 8000


def test_pauses_grow_to_a_limit_and_are_jittered():
    def pauses():
        backoff = Backoff()
        for _ in range(12):
            backoff.next_try_at = 0
            backoff.fail(Unreachable("down"))
            yield round(backoff.next_try_at - backoff.failed_at, 6)

    first, second = list(pauses()), list(pauses())
    assert first != second
    assert first[0] < 1 < 15 <= first[-1] <= max(first) <= 30


def test_a_clock_that_jumps_forward_does_not_cut_the_read_back_delay_short(rig, monkeypatch):
    rig.transcript().turn()
    rig.drain()
    langfuse, stop, wake = rig.langfuse, threading.Event(), threading.Event()
    langfuse.script(Fault(500, stored=True))
    langfuse.readable_after_s = 600
    for name in ("FIRST_LOOK_S", "LEAST_GAP_S", "LONGEST_GAP_S"):
        monkeypatch.setattr(reconcile, name, 0.05)
    settings = rig.settings(CC_LANGFUSE_READBACK_DELAY_S="180")
    sender = Sender(settings, Rules.of(settings, Scope((rig.projects,))))
    thread = threading.Thread(target=sender.run, args=(stop, wake), daemon=True)
    thread.start()
    try:
        wait_until(lambda: len(langfuse.requests_to(OBSERVATIONS)) > 1, "a read-back")
        tomorrow_ns, looks = (now_ms() + 86_400_000) * 1_000_000, len(langfuse.requests_to(OBSERVATIONS))
        monkeypatch.setattr(time, "time_ns", lambda: tomorrow_ns)
        wait_until(lambda: len(langfuse.requests_to(OBSERVATIONS)) > looks + 2, "more of them")
    finally:
        stop.set()
        thread.join()
    assert len(langfuse.spans) == 3


def test_nothing_is_posted_unless_it_could_be_marked_and_the_daemon_carries_on(rig):
    rig.export()
    with Store(rig.settings().store_path) as store:
        store.db.execute(
            "CREATE TRIGGER full BEFORE INSERT ON undelivered BEGIN SELECT raise(ABORT, 'disk is full'); END"
        )
        rig.transcript().turn()
        rig.watch()
        wait_until(lambda: "disk is full" in rig.log, "the message")
        assert not rig.langfuse.requests_to(TRACES)
        store.db.execute("DROP TRIGGER full")
    wait_until(lambda: "emitted" in rig.log, "the turn")
    assert len(rig.langfuse.spans) == 3
