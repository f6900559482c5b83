"""Takes spans from the backlog, marks them in flight, posts them, and records the answer."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from typing import Literal, get_args

from msgspec import Struct

from cc_langfuse.export.backlog import Backlog
from cc_langfuse.export.errands import NEVER, Backoff, Errand
from cc_langfuse.export.failures import Unsure
from cc_langfuse.export.posting import Poster, Receipt
from cc_langfuse.export.rules import Consent
from cc_langfuse.export.run import Run
from cc_langfuse.export.spans import SpanEncoder
from cc_langfuse.export.turn_log import log_settled, log_started
from cc_langfuse.store.outbox import Outbox, Parcel, flush_to_disk
from cc_langfuse.store.outbox_queries import Place, Unsent, read_unsent, size_of
from cc_langfuse.store.records import observations_by_id

# Characters of stored text that are claimed at once. A flight can take several requests, but only two transactions.
FLIGHT_SIZE = 1_500_000
# With each failure, suspects are spread over this many times more requests, until the one at fault is alone.
SPREAD = 4
LONG_BACKLOG_TURNS = 50

# Each has one flight at a time, so live turns never wait behind history, and nothing waits behind suspects.
# A long backlog gets a second one, which is encoded while the first is on its way.
Queue = Literal["live", "history", "more history", "suspects"]

log = logging.getLogger(__name__)


class _Load(Struct, gc=False):
    """One turn's share of a flight. It comes from beyond the cursor, or from a parcel."""

    place: Place
    source: Unsent | Parcel
    spans: dict[str, bytes]
    size: int
    through: int = 0
    already_held: int = 0
    failures: int = 0


class _Flight(Struct):
    parcels: list[tuple[Place, Parcel]]
    new_traces: list[Place]
    errand: Errand[Receipt]


class SpanFlow:
    def __init__(self, run: Run, backlog: Backlog, cleared: Callable[[str], bool]) -> None:
        """A session waits until `cleared` is true of it."""
        self._run, self._backlog, self._cleared = run, backlog, cleared
        self._outbox = Outbox(run.store, backlog.destination.n)
        self._encoder = SpanEncoder(run.store, run.settings)
        self._poster = Poster(run.api.transport, run.stop.is_set)
        self._flights: dict[Queue, _Flight] = {}
        # What an earlier process set aside gets one more try: the server may have changed.
        self._retries = {parcel.n for _, parcel in backlog.set_aside}
        self.backoff, self.suspects_backoff = Backoff(), Backoff()

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    @property
    def in_flight(self) -> set[int]:
        return {parcel.n for flight in self._flights.values() for _, parcel in flight.parcels}

    def land(self) -> None:
        for queue, flight in list(self._flights.items()):
            if flight.errand.done:
                del self._flights[queue]
                receipt = flight.errand.result()
                self._settle(flight, receipt)
                self._pace(queue, receipt)

    def launch(self) -> float:
        """Gives the time at which to call it again, if nothing else happens."""
        if not self.backoff.ready:
            return self.backoff.next_try_at
        again_at = NEVER
        for queue in get_args(Queue):
            if not (backoff := self._backoff_of(queue)).ready:
                again_at = min(again_at, backoff.next_try_at)
            elif queue not in self._flights and (loads := self._gather(queue)):
                if flight := self._claim(queue, loads):
                    self._flights[queue] = flight
                else:
                    again_at = 0
        return again_at

    def _backoff_of(self, queue: Queue) -> Backoff:
        return self.suspects_backoff if queue == "suspects" else self.backoff

    def _candidates(self, queue: Queue) -> Iterator[tuple[Place, Unsent | Parcel]]:
        backlog = self._backlog
        if queue == "more history" and (self.backoff.failures or len(backlog.unsent) < LONG_BACKLOG_TURNS):
            return
        for place, parcel in backlog.parcels:
            home = "suspects" if parcel.suspect else "history"
            if home == queue and (parcel.state == "queued" or parcel.n in self._retries):
                yield place, parcel
        if queue != "suspects":
            for turn_id, due in (backlog.live if queue == "live" else backlog.unsent).items():
                if (queue == "live" or turn_id not in backlog.live) and self._cleared(due.place.session_id):
                    yield due.place, due

    def _gather(self, queue: Queue) -> list[_Load]:
        loads, room, consent, opted_out = [], FLIGHT_SIZE, Consent(), set()
        for place, source in self._candidates(queue):
            session = self._backlog.sessions[place.session_id]
            if not consent.given(session):
                opted_out.add(session.id)
                continue
            if isinstance(source, Parcel):
                held = observations_by_id(self._run.store, source.span_ids)
                wanted = [held[id] for id in source.span_ids if id in held]
                load = _Load(place, source, {}, sum(map(size_of, wanted)), failures=source.failures)
            else:
                read, through, size = read_unsent(self._run.store, place.turn_id, source.cursor, room)
                found = self._outbox.found_in(place.trace_id)
                wanted = [seen for seen in read if seen.id not in found]
                load = _Load(place, source, {}, size, through, len(read) - len(wanted))
                source.count = max(0, source.count - len(read)) if size >= room else 0
            load.spans = self._encoder.encode_turn(session, place.turn_id, wanted)
            loads.append(load)
            if (room := room - load.size) <= 0:
                break
        for session_id in opted_out:
            self._backlog.withdraw(session_id)
        return loads

    def _claim(self, queue: Queue, loads: list[_Load]) -> _Flight | None:
        outbox, backlog = self._outbox, self._backlog
        sessions = {load.place.session_id for load in loads}
        # From this commit until the answer is recorded, a crash leaves the spans unsure, and they are read back.
        with self._run.writing():
            won = [load for load in loads if self._take(load)]
            parcels = [
                (load.place, outbox.hold(load.place.turn_id, list(load.spans), "unsure", failures=load.failures))
                for load in won
                if load.spans
            ]
            outbox.begin_sessions(sessions - backlog.begun)
        backlog.begun |= sessions
        new_traces = [load.place for load in won if _starts_trace(load)]
        for load in loads:
            if isinstance(load.source, Unsent):
                load.source.cursor = load.through
                if not load.source.count:
                    backlog.drop(load.place.turn_id)
        if len(won) < len(loads):
            backlog.reload(list(sessions))
        backlog.refresh_parcels()
        self._run.count(already_held=sum(load.already_held for load in won))
        spans = {id: span for load in won for id, span in load.spans.items()}
        failures = max(load.failures for load in loads)
        return _Flight(parcels, new_traces, self._post(queue, spans, failures)) if spans else None

    def _take(self, load: _Load) -> bool:
        if isinstance(load.source, Parcel):
            return self._outbox.take(load.source)
        return self._outbox.advance(load.place.turn_id, load.source.cursor, load.through)

    def _post(self, queue: Queue, spans: dict[str, bytes], failures: int) -> Errand[Receipt]:
        backoff = self._backoff_of(queue)
        # In an outage, each try would leave one more batch to wait out the read-back delay.
        check_first = backoff.failures > 1 and isinstance(backoff.failure, Unsure)
        requests = min(len(spans), SPREAD ** max(0, failures - 1))

        def post() -> Receipt:
            flush_to_disk(self._run.settings.store_path)
            return self._poster.post(spans, check_first=check_first, requests=requests)

        return Errand(post, self._run.wake)

    def _settle(self, flight: _Flight, receipt: Receipt) -> None:
        reached = [place for place, parcel in flight.parcels if not receipt.accepted.isdisjoint(parcel.span_ids)]
        with self._run.writing():
            for _, parcel in flight.parcels:
                if self._outbox.take(parcel) and not receipt.accepted.issuperset(parcel.span_ids):
                    self._hold_rest(parcel, receipt)
            if reached:
                self._outbox.note_delivery(place.turn_id for place in reached)
        self._run.count(delivered=len(receipt.accepted))
        self._backlog.refresh_parcels()
        reached_turns = {place.turn_id for place in reached}
        log_started(self._backlog, [place for place in flight.new_traces if place.turn_id in reached_turns])
        log_settled(self._backlog, [place for place, _ in flight.parcels] if not self.backoff.failures else reached)
        for id, reason in receipt.refused.items():
            log.warning("Span %s was set aside. %s", id, reason)

    def _pace(self, queue: Queue, receipt: Receipt) -> None:
        own, failure = self._backoff_of(queue), receipt.failure
        if receipt.accepted or not failure:
            own.succeed()
            self.backoff.succeed()
        if failure:
            # Only what the suspects may have caused is theirs alone to wait for.
            theirs = isinstance(failure, Unsure) and not failure.retry_after_s
            self._run.fail(own if theirs else self.backoff, failure)

    def _hold_rest(self, parcel: Parcel, receipt: Receipt) -> None:
        rest = [id for id in parcel.span_ids if id not in receipt.accepted]
        if unsure := [id for id in rest if id in receipt.unsure]:
            self._outbox.hold(parcel.turn_id, unsure, "unsure", failures=parcel.failures + 1)
        if queued := [id for id in rest if id not in receipt.unsure and id not in receipt.refused]:
            self._outbox.hold(parcel.turn_id, queued, "queued", failures=parcel.failures)
        for id in receipt.refused.keys() & rest:
            self._outbox.hold(parcel.turn_id, [id], "set_aside", reason=receipt.refused[id])


def _starts_trace(load: _Load) -> bool:
    return isinstance(load.source, Unsent) and not load.source.cursor and load.place.turn_id == load.place.root_id
