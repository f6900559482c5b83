"""Compares the store with what Langfuse really holds, since a 200 only means queued, and resends what is missing."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from threading import Event

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.delivery.http import Failure, Transport
from cc_langfuse.delivery.langfuse import IDS_PER_QUERY, Api, NoReadBack
from cc_langfuse.delivery.pending import destination_of
from cc_langfuse.delivery.sender import Drained, Sender
from cc_langfuse.delivery.status import SetAside, delivery_status
from cc_langfuse.errors import UserError
from cc_langfuse.model import DAY_MS, Scope, now_ms
from cc_langfuse.recorded import as_recorded, strictest_rules, unsent_pipes
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.outbox import (
    Destination,
    Outbox,
    SentTurn,
    destination_for_project,
    last_sent,
    sent_spans,
    sent_turns,
    undelivered_of,
)

# An idle server makes a span readable in about a second.
READABLE_AFTER_MS = 2000


class Discrepancy(Struct, frozen=True):
    span_id: str
    name: str
    trace_id: str
    turn_id: str
    session_id: str
    copies: int
    # Sent within the read-back delay, so it may still be in Langfuse's queue.
    recent: bool


class Audit(Struct):
    host: str
    # Spans that the store counts as delivered.
    checked: int = 0
    missing: list[Discrepancy] = []
    doubled: list[Discrepancy] = []
    waiting: int = 0
    set_aside: list[SetAside] = []

    @property
    def clean(self) -> bool:
        return not (self.missing or self.doubled or self.waiting or self.set_aside)


class Verifier:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._api = store, settings, Api(Transport(settings))
        self._destination: Destination = destination_of(store, self._api.transport.endpoint, None)
        self._v3 = False

    @property
    def can_read(self) -> bool:
        return not self._api.transport.collector

    def audit(self, since_ms: int, progress: Callable[[int, int], None]) -> Audit:
        """`progress` is given the traces done and their total."""
        try:
            return self._audit(since_ms, progress)
        except NoReadBack as error:
            raise UserError(
                f"{self._destination.host} takes spans but cannot be asked what it holds. "
                "`verify` needs Langfuse's own API: set LANGFUSE_BASE_URL and the keys, and no OTLP endpoint."
            ) from error
        except Failure as failure:
            raise UserError(str(failure)) from failure

    def repair(self, missing: list[Discrepancy]) -> Drained:
        """Sends what is missing, set aside or begun, as far as both today's settings and the recorded ones allow."""
        scope = Scope(transcripts=tuple(unsent_pipes(self._store)))
        rules = replace(strictest_rules(self._store, self._settings, scope), follow_begun=True)
        outbox, by_turn = Outbox(self._store, self._destination.n), defaultdict(list)
        with self._store.transaction():
            held = self._held_ids()
            for span in missing:
                if span.span_id not in held:
                    by_turn[span.turn_id].append(span.span_id)
            # As if their outcome were unknown: the sender looks once more, and only after the read-back delay.
            for turn_id, sent_ms in last_sent(self._store, self._destination.n, by_turn).items():
                outbox.hold(turn_id, by_turn[turn_id], "unconfirmed", at_ms=sent_ms)
        settings = as_recorded(self._store, self._settings, beside_a_run=False)
        return Sender(settings, rules, self._api).drain(Event())

    def undelivered(self) -> int:
        destination = destination_of(self._store, self._api.transport.endpoint, None)
        status = delivery_status(self._store, self._settings, destination, turn_counts_of=())
        return status.backlog + len(status.set_aside)

    def _audit(self, since_ms: int, progress: Callable[[int, int], None]) -> Audit:
        if not self.can_read:
            raise NoReadBack
        if project := self._api.project():
            known = destination_for_project(self._store, self._destination.host, project.id)
            self._destination = known or self._destination
            if project.retention_days:
                since_ms = max(since_ms, now_ms() - project.retention_days * DAY_MS)
        by_trace = defaultdict(list)
        for turn in sent_turns(self._store, self._destination.n, since_ms):
            by_trace[turn.ref.trace_id].append(turn)
        audit, traces, held = Audit(self._destination.host), list(by_trace), self._held_ids()
        for first in range(0, len(traces), IDS_PER_QUERY):
            progress(first, len(traces))
            turns = [turn for trace in traces[first : first + IDS_PER_QUERY] for turn in by_trace[trace]]
            for span in self._compare(turns, held):
                audit.checked += 1
                if span.copies != 1:
                    (audit.doubled if span.copies else audit.missing).append(span)
        status = delivery_status(self._store, self._settings, self._destination, turn_counts_of=())
        audit.waiting, audit.set_aside = status.backlog, status.set_aside
        return audit

    def _compare(self, turns: list[SentTurn], held: set[str]) -> Iterator[Discrepancy]:
        spans = [
            (turn, span)
            for turn in turns
            for span in sent_spans(self._store, self._destination.n, turn)
            if span.id not in held
        ]
        if not spans:
            return
        unreadable_ms = max(turn.sent_ms for turn in turns) + READABLE_AFTER_MS - now_ms()
        traces, starts = list({turn.ref.trace_id for turn in turns}), [span.start_ms for _, span in spans]
        copies = self._copies(traces, starts)
        if unreadable_ms > 0 and not all(copies[turn.ref.trace_id, span.id] for turn, span in spans):
            time.sleep(min(unreadable_ms, READABLE_AFTER_MS) / 1000)
            copies = self._copies(traces, starts)
        recent_ms = now_ms() - self._settings.readback_delay_s * 1000
        for turn, span in spans:
            ref, recent = turn.ref, turn.sent_ms > recent_ms
            count = copies[ref.trace_id, span.id]
            yield Discrepancy(span.id, span.name, ref.trace_id, ref.turn_id, ref.session_id, count, recent)

    def _copies(self, traces: list[str], starts: list[int]) -> Counter[tuple[str | None, str]]:
        try:
            found = self._api.v3_spans(traces) if self._v3 else self._api.spans("traceId", traces, starts)
            return Counter((span.trace_id, span.id) for span in found)
        except NoReadBack:
            if self._v3:
                raise
            self._v3 = True
            return self._copies(traces, starts)

    def _held_ids(self) -> set[str]:
        return {id for _, spans in undelivered_of(self._store, self._destination.n) for id in spans.span_ids}
