"""Sends what the store holds: for as long as the daemon runs, or until all is delivered."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.delivery.background import NEVER, Backoff, Lane, Run
from cc_langfuse.delivery.batches import SpanFlow
from cc_langfuse.delivery.endpoint import destination_of
from cc_langfuse.delivery.http import Failure, Misconfigured, Transport, Unreachable
from cc_langfuse.delivery.langfuse import Api, NoReadBack
from cc_langfuse.delivery.pending import Backlog
from cc_langfuse.delivery.reconcile import Probe, ReadBack
from cc_langfuse.delivery.recorded import LastRun, note_pipes_sent, note_run
from cc_langfuse.delivery.rules import Rules, rules_for
from cc_langfuse.delivery.scores import ScoreFlow
from cc_langfuse.model import Scope, now_ms
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError, explain, is_corrupt
from cc_langfuse.store.outbox import Destination, add_destination, keep_first_window, outside_changes

# On a stop, requests in flight get this long. Those that take longer are read back by the next run.
GRACE_S = 1.5
# How often `stop`, and what other processes wrote, are looked at when nothing sets `wake`.
TICK_S = 1.0
log = logging.getLogger(__name__)
# `drain` gives a host that cannot be reached this long, and a request that is under way at least this long.
PATIENCE_S = 3.0
SCORE_TRIES = 3
SCORE_PATIENCE_S = 10.0
# The count of older sessions is logged once it has stood still this long.
SETTLE_S = 3.0


class Courier:
    def __init__(self, run: Run, rules: Rules) -> None:
        self.run, self._rules, self._route = run, rules, run.api.transport.route
        self._contact = Lane(run.wake, self._adopt, run.fail)
        destination = destination_of(run.store, self._route, rules.since_ms)
        with run.writing():
            keep_first_window(run.store, destination)
        # Other stores may have sent to it since this one last looked.
        self._serve(destination, unwatched_until_ms=now_ms())

    @property
    def connected(self) -> bool:
        return self.backlog.destination.n > 0

    @property
    def busy(self) -> bool:
        """Whether a request that spans depend on is under way."""
        return self._spans.busy or any(lane.busy for lane in self._lanes)

    @property
    def posting(self) -> bool:
        return self._spans.busy

    @property
    def backoffs(self) -> list[Backoff]:
        """Of all that spans depend on."""
        return [self._spans.backoff, self._spans.suspects_backoff, *(lane.backoff for lane in self._lanes)]

    @property
    def _lanes(self) -> tuple[Lane[Any], ...]:
        return self._contact, self._read_back.lane, self.probe.lane

    def step(self) -> float:
        """Gives the monotonic time at which to call it again, if `wake` is not set before."""
        self.run.wake.clear()
        self._store_version = outside_changes(self.run.store)
        self._contact.land()
        if not self.connected:
            if not self._contact.busy and self._contact.backoff.ready:
                self._contact.start(self._identify)
            return NEVER if self._contact.busy else self._contact.backoff.next_try_at
        self.backlog.refresh()
        self._land()
        return min(
            self._spans.launch(),
            self._read_back.launch(self._spans.in_flight),
            self.probe.launch(),
            self.scores.launch(),
        )

    def wait(self, until: float) -> None:
        """Returns early on a stop, or once the store has changed since the last step."""
        run = self.run
        while not run.stop.is_set() and (left_s := until - time.monotonic()) > 0:
            if run.wake.wait(min(left_s, TICK_S)) or outside_changes(run.store) != self._store_version:
                return

    def finish(self) -> None:
        deadline = time.monotonic() + GRACE_S
        self._land()
        while self._spans.busy and time.monotonic() < deadline:
            time.sleep(0.01)
            self._land()

    def _serve(self, destination: Destination, unwatched_until_ms: int = 0) -> None:
        self.backlog = Backlog(self.run.store, destination, self._rules)
        self.backlog.refresh()
        self.probe = Probe(self.run, self.backlog, unwatched_until_ms)
        self.scores = ScoreFlow(self.run, self.backlog)
        self._spans = SpanFlow(self.run, self.backlog, self.probe.clears)
        self._read_back = ReadBack(self.run, self.backlog)

    def _land(self) -> None:
        for part in (self._spans, self._read_back.lane, self.probe.lane, self.scores.lane):
            part.land()

    def _adopt(self, identified: Destination) -> None:
        with self.run.writing():
            destination = add_destination(self.run.store, self._route.digest, identified)
        log.info("sending to %s", destination.host)
        self._serve(destination, unwatched_until_ms=identified.probe_before_ms)

    def _identify(self) -> Destination:
        api, new = self.run.api, self.backlog.destination
        if api.transport.collector:
            return new
        project = api.project()
        try:
            probe_before_ms = now_ms() if api.may_hold_spans() else 0
        except NoReadBack:
            probe_before_ms = 0
        # Where no project is named, the key stands for it.
        project_id = project.id if project else f"key:{self._route.digest}"
        return replace(new, project_id=project_id, probe_before_ms=probe_before_ms)


class Drained(Struct, frozen=True):
    delivered: int
    waiting: int
    # Empty when all that is final was accepted.
    problem: str
    notes: list[str]


class Sender:
    """`wake` must be the sender's own: it sets and clears it. Of the store's errors, only corruption is raised."""

    def __init__(self, settings: Settings, scope: Scope, *, repairing: bool = False, api: Api | None = None) -> None:
        """`repairing` adds to the scope every session that the destination has been sent part of."""
        self._settings, self._api = settings, api or Api(Transport(settings))
        self._rules = replace(rules_for(settings, scope), follow_begun=repairing)

    def run(self, stop: Event, wake: Event) -> None:
        backoff = Backoff()
        while not stop.wait(max(0, backoff.next_try_at - time.monotonic())):
            try:
                with self._courier(stop, wake) as courier:
                    self._follow(courier, backoff)
            except StoreError as error:
                if is_corrupt(error):
                    raise
                # All that matters is in the store, so starting over loses nothing.
                failure = Failure(explain(error, self._settings.store_path))
                if str(failure) != str(backoff.failure):
                    log.error("Sending has paused. %s", failure)
                backoff.fail(failure)

    def drain(self, reading_done: Event, wake: Event, stop: Event) -> Drained:
        """Until `reading_done` is set it rides out any failure, as `run` does."""
        try:
            with self._courier(stop, wake) as courier:
                reason = self._send_all(courier, reading_done)
                courier.finish()
                drained = _account(courier, reason)
                if self._rules.pipes and not drained.problem:
                    with courier.run.writing():
                        note_pipes_sent(courier.run.store, self._rules.pipes)
                return drained
        except StoreError as error:
            if is_corrupt(error):
                raise
            return Drained(0, 0, explain(error, self._settings.store_path), [])

    @contextmanager
    def _courier(self, stop: Event, wake: Event) -> Iterator[Courier]:
        settings, route = self._settings, self._api.transport.route
        with Store(settings.store_path) as store:
            store.shrink_cache()
            run = Run(store, settings, self._api, stop, wake)
            if not self._rules.follow_begun:
                this_run = LastRun(route, self._rules, settings.metadata_only, settings.max_chars, settings.send_scores)
                with run.writing():
                    note_run(store, this_run)
            yield Courier(run, self._rules)

    def _follow(self, courier: Courier, store_backoff: Backoff) -> None:
        older, older_at, told = 0, 0.0, 0
        while not courier.run.stop.is_set():
            again_at = courier.step()
            if len(courier.backlog.too_old) != older:
                older, older_at = len(courier.backlog.too_old), time.monotonic()
            if older > told and time.monotonic() >= older_at + SETTLE_S:
                log.warning("%s", _older_note(told := older))
            courier.wait(min(again_at, older_at + SETTLE_S) if older > told else again_at)
            if courier.run.delivered:
                store_backoff.succeed()
        courier.finish()

    def _send_all(self, courier: Courier, reading_done: Event) -> str:
        """Gives the reason for giving up, if it did."""
        run, done_at = courier.run, 0.0
        run.quiet_until = time.monotonic() + PATIENCE_S
        while not run.stop.is_set():
            if not run.reading_done and reading_done.is_set():
                run.reading_done, run.quiet_until = True, NEVER
                run.progress_at = done_at = time.monotonic()
                for backoff in (*courier.backoffs, courier.scores.lane.backoff):
                    backoff.hurry()
            again_at = courier.step()
            if run.reading_done and again_at > 0 and (reason := self._verdict(courier, done_at)) is not None:
                return reason
            courier.wait(min(again_at, time.monotonic() + 0.1))
        return "The run was stopped."

    def _verdict(self, courier: Courier, done_at: float) -> str | None:
        """Empty when all is sent, the reason when it is time to give up, and None to carry on."""
        now, timeout_s = time.monotonic(), self._settings.timeout_s
        # A long probe moves on page by page.
        stalled_s = now - max(courier.run.progress_at, self._api.last_answer_at if courier.probe.lane.busy else 0)
        if courier.connected and not courier.busy and not courier.backlog.waiting:
            scores = courier.scores.lane
            trying = scores.busy or (0 < scores.backoff.failures < SCORE_TRIES)
            return None if trying and stalled_s < SCORE_PATIENCE_S else ""
        failing = sorted((b for b in courier.backoffs if b.failure), key=lambda backoff: -backoff.failed_at)
        for backoff in failing:
            unreachable = isinstance(backoff.failure, Unreachable) and backoff.failed_at - done_at > PATIENCE_S / 2
            # To leave in mid-request would make the next run wait out the read-back delay.
            hopeless = unreachable and stalled_s > PATIENCE_S and not courier.posting
            if hopeless or isinstance(backoff.failure, Misconfigured):
                return str(backoff.failure)
        if stalled_s <= (max(timeout_s, PATIENCE_S) if courier.busy else timeout_s):
            return None
        silence = "has not confirmed all spans" if courier.connected else "did not answer"
        cause = failing[0].failure if failing else f"{self._api.transport.route.host} {silence}."
        return f"{cause} Gave up after {timeout_s:g} s (--timeout)."


def _older_note(count: int) -> str:
    sessions = "1 older session was" if count == 1 else f"{count:,} older sessions were"
    return f"{sessions} not sent. To add history, run with --since DATE or --since all."


def _account(courier: Courier, reason: str) -> Drained:
    backlog, run = courier.backlog, courier.run
    backlog.refresh()
    problems, notes, refused = [], [], backlog.set_aside
    if backlog.waiting:
        next_run = "`cc-langfuse verify --repair`" if backlog.rules.pipes else "the next run"
        problems.append(f"{reason} Spans that wait in the store for {next_run}: {backlog.waiting:,}.".strip())
    elif not courier.connected:
        problems.append(reason)
    if refused:
        problems.append(
            f"Spans that were refused and set aside: {len(refused):,}. {refused[-1][1].reason} "
            "`cc-langfuse status` lists them, and `cc-langfuse verify --repair` tries them again."
        )
    if backlog.too_old:
        notes.append(_older_note(len(backlog.too_old)))
    if run.already_held:
        notes.append(f"Spans that Langfuse already held, and that were not sent again: {run.already_held:,}.")
    if not backlog.waiting and (courier.scores.lane.busy or courier.scores.lane.backoff.failure):
        notes.append(f"Some scores wait for the next run. {courier.scores.lane.backoff.failure or 'Langfuse is slow.'}")
    return Drained(run.delivered, backlog.waiting + len(refused), " ".join(problems), notes)
