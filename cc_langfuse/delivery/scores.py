"""Sends findings as scores. A score that is sent again under its id replaces the first, so a repeat does no harm."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from cc_langfuse.delivery.background import Requester, SenderContext
from cc_langfuse.delivery.http import Failure, Invalid, NotServed, TooLarge, Unconfirmed
from cc_langfuse.delivery.langfuse import Api, iso_time
from cc_langfuse.delivery.otlp import encode
from cc_langfuse.delivery.pending import Pending
from cc_langfuse.model import stable_id
from cc_langfuse.policy import OutgoingText
from cc_langfuse.store.outbox import ScoreDue, TurnRef, note_scores_sent, scores_due, turn_ref
from cc_langfuse.store.sessions import get_turn, turns_of

SCORES_PER_REQUEST = 200
COMMENT_CHARS = 1000
# The time between requests, for new findings and for changed ones: a live one can change with every tool call.
GATHER_S = 2.0
UPDATE_S = 30.0

log = logging.getLogger(__name__)


class Score(Struct, rename="camel", omit_defaults=True):
    id: str
    name: str
    value: float
    data_type: str
    timestamp: str
    comment: str = ""
    environment: str = ""
    trace_id: str = ""
    session_id: str = ""


class _Refusal(Struct):
    status: int = 400


class _Ingested(Struct):
    errors: list[_Refusal] = []


class Scores(Requester[None]):
    def __init__(self, context: SenderContext, pending: Pending) -> None:
        super().__init__(context)
        self._pending, self._text = pending, OutgoingText(pending.rules, context.settings.redactor())
        self._enabled = pending.rules.send_scores and not context.api.transport.collector
        # No finding up to this revision is due, as long as no further session may be sent.
        self._seen_through, self._admissions = -1, 0
        self._asked: list[ScoreDue] = []

    def start_due(self) -> float:
        if self.busy or not self._enabled:
            return math.inf
        if not self.backoff.ready:
            return self.backoff.next_try_at
        # The policy must have seen all that these findings were drawn from.
        with self._context.store.snapshot():
            self._pending.refresh()
            batch = list(islice(self._due(), SCORES_PER_REQUEST))
            if not batch:
                return math.inf
            if len(batch) < SCORES_PER_REQUEST and not self._context.reading_done:
                send_at = self.started_at + (UPDATE_S if all(due.sent_before for due, _ in batch) else GATHER_S)
                if time.monotonic() < send_at:
                    return send_at
            self._pending.policy.opt_outs.look_again()
            allowed = {id for id in {due.session_id for due, _ in batch} if self._pending.confirm(id)}
            self._asked = [due for due, _ in batch if due.session_id in allowed]
            scores = [self._score(due, turn) for due, turn in batch if due.session_id in allowed]
        if not scores:
            return 0
        self._request(lambda: _post(self._context.api, scores))
        return math.inf

    def _on_answer(self, answer: None) -> None:
        with self._context.writing():
            note_scores_sent(self._context.store, self._pending.destination.n, self._asked)
        self._context.progress_at = time.monotonic()

    def _on_failure(self, failure: Failure) -> None:
        if not self.backoff.failure:
            log.warning("Findings could not be sent as scores, and wait. %s", failure)
        self.backoff.fail(failure)

    def _due(self) -> Iterator[tuple[ScoreDue, TurnRef | None]]:
        store, pending = self._context.store, self._pending
        if self._admissions != pending.admissions:
            self._admissions, self._seen_through = pending.admissions, -1
        # The next look starts at the first finding that is due, or that waits for its trace.
        seen_through = store.revision
        for due in scores_due(store, pending.destination.n, self._seen_through):
            if due.session_id not in pending.sessions:
                continue
            turn = turn_ref(store, due.turn_id) if due.turn_id else None
            if turn and not pending.rules.wants(turn):
                continue
            seen_through = min(seen_through, due.revision - 1)
            if due.current and (not due.turn_id or (turn and turn.labelled and pending.rules.releases(turn))):
                yield due, turn
        self._seen_through = seen_through

    def _score(self, due: ScoreDue, turn: TurnRef | None) -> Score:
        store, session = self._context.store, self._pending.sessions[due.session_id]
        comment = self._text.finding(due.summary, due.subject, session)[:COMMENT_CHARS]
        score = Score(due.id, due.kind, due.value, "NUMERIC", iso_time(due.at_ms), comment)
        if turn:
            score.trace_id, root = turn.trace_id, get_turn(store, turn.root_id)
        else:
            score.session_id, root = session.id, next(iter(turns_of(store, session.id)), None)
        score.environment = root.labels.environment if root and root.labelled else self._context.settings.environment
        return score


def _post(api: Api, scores: list[Score]) -> None:
    try:
        _post_batch(api, scores)
    except TooLarge:
        if len(scores) == 1:
            raise
        _post(api, scores[: len(scores) // 2])
        _post(api, scores[len(scores) // 2 :])


def _post_batch(api: Api, scores: list[Score]) -> None:
    """The ingestion route takes a batch on every version that has it, and has the larger rate limit."""
    # Langfuse drops an event whose id it has just seen, and a finding can return to an earlier value.
    salt = time.time_ns()
    events = [
        {"id": stable_id(f"{score.id} {salt}", 32), "type": "score-create", "timestamp": score.timestamp, "body": score}
        for score in scores
    ]
    with suppress(NotServed, Invalid):
        errors = api.decode(api.transport.post("/api/public/ingestion", encode({"batch": events})), _Ingested).errors
        if any(error.status >= 500 or error.status == 429 for error in errors):
            raise Unconfirmed("Langfuse could not store some scores.")
        if len(errors) < len(scores):
            if errors:
                log.warning("Langfuse refused %d of %d scores.", len(errors), len(scores))
            return
    api.wait_for_turn()
    api.transport.post("/api/public/scores", encode(scores))
