"""Asks Langfuse what it holds: of unconfirmed spans, and of sessions that another store may have sent."""

from __future__ import annotations

import logging
import time
from collections import defaultdict

from msgspec import Struct

from cc_langfuse.delivery.background import NEVER, Lane, Run
from cc_langfuse.delivery.langfuse import IDS_PER_QUERY, NoReadBack
from cc_langfuse.delivery.pending import Backlog, log_settled
from cc_langfuse.model import Session, now_ms
from cc_langfuse.store.outbox import Outbox, Parcel, Place, first_traces, spans_by_id

# Stored spans are usually readable after a second. Later looks come ever more rarely.
FIRST_LOOK_S = 1.0
LEAST_GAP_S = 2.0
LONGEST_GAP_S = 30.0
log = logging.getLogger(__name__)
# While sessions are still being read, this long is left between probes for a batch to gather.
GATHER_S = 5.0


class _Doubt(Struct):
    place: Place
    parcel: Parcel
    # Monotonic, so that a jump of the clock cannot cut the delay short.
    sent_at: float
    look_at: float


class ReadBack:
    def __init__(self, run: Run, backlog: Backlog) -> None:
        self._run, self._backlog, self._delay_s = run, backlog, run.settings.readback_delay_s
        self._outbox = Outbox(run.store, backlog.destination.n)
        self._doubts: dict[int, _Doubt] = {}
        self._asked: list[_Doubt] = []
        self._told = False
        self.lane = Lane(run.wake, self._settle, run.fail)

    def launch(self, in_flight: set[int]) -> float:
        self._doubts = {
            parcel.n: self._doubts.get(parcel.n) or self._new_doubt(place, parcel)
            for place, parcel in self._backlog.parcels
            if parcel.state == "unsure" and parcel.n not in in_flight
        }
        self._told &= bool(self._doubts)
        if self.lane.busy or not self._doubts:
            return NEVER
        look_at = min(doubt.look_at for doubt in self._doubts.values())
        look_at = max(look_at, self.lane.backoff.next_try_at, self.lane.started_at + min(LEAST_GAP_S, self._delay_s))
        if time.monotonic() < look_at:
            return look_at
        self._asked = list(self._doubts.values())
        traces = list({doubt.place.trace_id for doubt in self._asked})
        spans = spans_by_id(self._run.store, (id for doubt in self._asked for id in doubt.parcel.span_ids))
        starts = [span.start_ms for span in spans]
        self.lane.start(lambda: self._look(traces, starts))
        return NEVER

    def _new_doubt(self, place: Place, parcel: Parcel) -> _Doubt:
        sent_at = time.monotonic() - max(0, now_ms() - parcel.at_ms) / 1000
        return _Doubt(place, parcel, sent_at, sent_at + min(FIRST_LOOK_S, self._delay_s))

    def _look(self, traces: list[str], starts: list[int]) -> set[tuple[str | None, str]] | None:
        """The trace and id of each span that is there, or None if there is no asking."""
        try:
            return {(span.trace_id, span.id) for span in self._run.api.spans("traceId", traces, starts)}
        except NoReadBack:
            return None

    def _settle(self, present: set[tuple[str | None, str]] | None) -> None:
        decided: list[tuple[_Doubt, list[str]]] = []
        for doubt in self._asked:
            absent = [id for id in doubt.parcel.span_ids if (doubt.place.trace_id, id) not in (present or ())]
            age_s = self.lane.started_at - doubt.sent_at
            if present is None or not absent or age_s >= self._delay_s:
                decided.append((doubt, absent))
            else:
                gap_s = min(max(age_s, LEAST_GAP_S), LONGEST_GAP_S)
                doubt.look_at = min(self.lane.started_at + gap_s, doubt.sent_at + self._delay_s + 0.001)
        if len(decided) < len(self._asked) and not self._told:
            self._told = True
            log.info("Some spans may not have arrived. They are sent again if still absent after %g s.", self._delay_s)
        if decided:
            self._record(decided)

    def _record(self, decided: list[tuple[_Doubt, list[str]]]) -> None:
        with self._run.writing():
            decided = [(doubt, absent) for doubt, absent in decided if self._outbox.take(doubt.parcel)]
            for doubt, absent in decided:
                if absent:
                    self._outbox.hold(doubt.place.turn_id, absent, "queued", failures=doubt.parcel.failures)
            if arrived := sum(len(doubt.parcel.span_ids) - len(absent) for doubt, absent in decided):
                self._outbox.note_delivery(())
        self._run.count(delivered=arrived)
        self._backlog.refresh_parcels()
        log_settled(self._backlog, [doubt.place for doubt, absent in decided if not absent])


class Probe:
    def __init__(self, run: Run, backlog: Backlog, unwatched_until_ms: int) -> None:
        """A session that began before `unwatched_until_ms` was not seen to begin here, so it may be a copy."""
        self._run, self._backlog, self._unwatched_until_ms = run, backlog, unwatched_until_ms
        self._due: set[str] = set()
        self._asked: list[str] = []
        self.lane = Lane(run.wake, self._record, run.fail)

    def clears(self, session_id: str) -> bool:
        """Whether the session may be sent. If not, it is asked about soon."""
        if session_id in self._backlog.begun or self._run.api.transport.collector:
            return True
        if not self._may_be_there(self._backlog.sessions[session_id]):
            return True
        self._due.add(session_id)
        return False

    def _may_be_there(self, session: Session) -> bool:
        destination = self._backlog.destination
        return (
            session.start_ms < destination.probe_before_ms
            # Older history was not there when the project was found empty, and no store sends it unasked.
            or destination.since_ms <= session.start_ms < self._unwatched_until_ms
            or session.host != self._run.settings.host
        )

    def _record(self, found: dict[str, list[str]]) -> None:
        outbox = Outbox(self._run.store, self._backlog.destination.n)
        with self._run.writing():
            outbox.keep_found(found)
            outbox.begin_sessions(self._asked)
        self._backlog.begun.update(self._asked)
        self._run.progress_at = time.monotonic()

    def launch(self) -> float:
        if self.lane.busy:
            return NEVER
        self._due = {id for id in self._due if id in self._backlog.sessions and id not in self._backlog.begun}
        if not (due := list(self._due)):
            return NEVER
        gathering = len(due) < IDS_PER_QUERY and not (self._run.reading_done or self.lane.backoff.failure)
        ask_at = max(self.lane.backoff.next_try_at, self.lane.started_at + GATHER_S if gathering else 0)
        if time.monotonic() < ask_at:
            return ask_at
        due.sort(key=lambda id: self._backlog.sessions[id].end_ms, reverse=True)
        sessions = self._asked = due[:IDS_PER_QUERY]
        traces = first_traces(self._run.store, sessions)
        self.lane.start(lambda: self._look(sessions, traces))
        return NEVER

    def _look(self, sessions: list[str], traces: list[str]) -> dict[str, list[str]]:
        """Span ids by trace."""
        api, found = self._run.api, defaultdict(list)

        def collect(session_ids: list[str]) -> None:
            for span in api.spans("sessionId", session_ids):
                found[span.trace_id or ""].append(span.id)

        try:
            collect(sessions)
            # A fork begins with a copy of history that was sent under its original's session, which may be gone.
            owners = {span.session_id for span in api.spans("traceId", [t for t in traces if t not in found])}
            collect([owner for owner in owners.difference(sessions) if owner])
        except NoReadBack:
            pass
        return found
