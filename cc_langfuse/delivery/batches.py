"""Takes pending spans in batches: marks them in flight, posts them, and records the answer."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator
from typing import Literal, get_args

from msgspec import Struct

from cc_langfuse.delivery import otlp
from cc_langfuse.delivery.background import NEVER, Backoff, Errand, Run
from cc_langfuse.delivery.http import Failure, Forbidden, Invalid, TooLarge, Transport, Unsure
from cc_langfuse.delivery.pending import Backlog, log_settled, log_started
from cc_langfuse.delivery.rules import Consent
from cc_langfuse.delivery.spans import SpanEncoder
from cc_langfuse.store.outbox import Outbox, Parcel, Place, Unsent, flush_to_disk, read_unsent, size_of
from cc_langfuse.store.sessions import observations_by_id

# Before compression.
REQUEST_BYTES = 1_000_000
SMALLEST_REQUEST_BYTES = 16_000
# Langfuse Cloud takes 5 MB.
LARGEST_SPAN_BYTES = 4_500_000
SHORTEST_CUT = 100
MOST_FAILURES_IN_A_ROW = 8
# Characters of stored text that are claimed at once. A flight can take several requests, but only two transactions.
FLIGHT_SIZE = 1_500_000
# With each failure, suspects are spread over this many times more requests, until the one at fault is alone.
SPREAD = 4
LONG_BACKLOG_TURNS = 50
# Each has one flight at a time, so live turns never wait behind history, and nothing waits behind suspects.
# A long backlog gets a second one, which is encoded while the first is on its way.
Queue = Literal["live", "history", "more history", "suspects"]
log = logging.getLogger(__name__)


class Receipt(Struct):
    """What became of each span, by id. One that is named nowhere was certainly not stored."""

    accepted: set[str] = set()
    unsure: set[str] = set()
    # With the reason.
    refused: dict[str, str] = {}
    # The last one, which may have ended the posting early.
    failure: Failure | None = None


class Poster:
    def __init__(self, transport: Transport, stopping: Callable[[], bool]) -> None:
        self._transport, self._stopping = transport, stopping
        self._request_bytes = REQUEST_BYTES

    def post(self, spans: dict[str, bytes], *, check_first: bool, requests: int) -> Receipt:
        """With `check_first`, no span is risked on a server that fails an empty request.

        Asked for several `requests`, it carries on past those whose outcome is unknown.
        """
        receipt, in_a_row = Receipt(), 0
        try:
            if check_first:
                self._transport.check_export()
            for batch in self._batches(spans, math.ceil(len(spans) / requests)):
                try:
                    self._post(batch, receipt)
                    in_a_row = 0
                except Unsure as failure:
                    receipt.failure, in_a_row = failure, in_a_row + 1
                    if in_a_row >= min(requests, MOST_FAILURES_IN_A_ROW) or failure.retry_after_s:
                        break
        except Failure as failure:
            receipt.failure = failure
        return receipt

    def _batches(self, spans: dict[str, bytes], most_spans: int) -> Iterator[dict[str, bytes]]:
        batch: dict[str, bytes] = {}
        size = 0
        for id, span in spans.items():
            if batch and (size + len(span) > self._request_bytes or len(batch) == most_spans):
                yield batch
                batch, size = {}, 0
            batch[id], size = span, size + len(span)
        yield batch

    def _post(self, spans: dict[str, bytes], receipt: Receipt, suspect: bool = False) -> None:
        if self._stopping():
            return
        size = sum(map(len, spans.values()))
        try:
            if size > LARGEST_SPAN_BYTES:
                raise TooLarge("The span is too large.")
            self._transport.export(list(spans.values()))
        except Unsure:
            receipt.unsure.update(spans)
            raise
        except (Forbidden, Invalid, TooLarge) as refusal:
            if not suspect:
                # If an empty request is refused as well, the spans are not to blame.
                self._transport.check_export()
            if len(spans) == 1:
                if suspect:
                    self._post_alone(spans, receipt, refusal)
                else:
                    # The server may have recovered just before the empty request.
                    self._post(spans, receipt, suspect=True)
                return
            if isinstance(refusal, TooLarge):
                self._request_bytes = max(SMALLEST_REQUEST_BYTES, min(self._request_bytes, size // 2))
            items = list(spans.items())
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                self._post(dict(half), receipt, suspect=True)
        else:
            receipt.accepted.update(spans)

    def _post_alone(self, spans: dict[str, bytes], receipt: Receipt, refusal: Failure) -> None:
        """A span that is too large goes again at half the size, for as long as cutting its texts can do that."""
        ((id, span),) = spans.items()
        limit = len(span) // 2
        while isinstance(refusal, TooLarge) and limit >= SHORTEST_CUT:
            shorter = otlp.shortened(span, limit)
            if len(shorter) < len(span) * 0.9:
                self._post({id: shorter}, receipt, suspect=True)
                return
            limit //= 2
        receipt.refused[id] = str(refusal)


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
