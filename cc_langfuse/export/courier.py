"""One step of sending: learn the destination if it is new, collect the answers that came, start what is due."""

from __future__ import annotations

import logging
import time
from typing import Any

from msgspec.structs import replace

from cc_langfuse.export.api import NoReadBack
from cc_langfuse.export.backlog import Backlog
from cc_langfuse.export.errands import NEVER, Backoff, Lane
from cc_langfuse.export.probe import Probe
from cc_langfuse.export.read_back import ReadBack
from cc_langfuse.export.route import destination_of
from cc_langfuse.export.rules import Rules
from cc_langfuse.export.run import Run
from cc_langfuse.export.scores import ScoreFlow
from cc_langfuse.export.span_flow import SpanFlow
from cc_langfuse.model import now_ms
from cc_langfuse.store.outbox import outside_changes
from cc_langfuse.store.outbox_destinations import Destination, add_destination, keep_first_window

# On a stop, requests in flight get this long. Those that take longer are read back by the next run.
GRACE_S = 1.5
# How often `stop`, and what other processes wrote, are looked at when nothing sets `wake`.
TICK_S = 1.0

log = logging.getLogger(__name__)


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
