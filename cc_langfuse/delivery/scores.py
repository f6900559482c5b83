"""Sends findings as scores. A score that is sent again under its id replaces the first, so a repeat does no harm."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from cc_langfuse.delivery.background import NEVER, Backoff, Lane, Run
from cc_langfuse.delivery.http import Failure, Invalid, NotServed, TooLarge, Unsure
from cc_langfuse.delivery.langfuse import Api, iso_time
from cc_langfuse.delivery.otlp import encode
from cc_langfuse.delivery.pending import Backlog
from cc_langfuse.delivery.rules import Consent
from cc_langfuse.delivery.spans import Screen
from cc_langfuse.model import stable_id
from cc_langfuse.store.outbox import Place, ScoreDue, note_scores_sent, place_of, scores_due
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


class ScoreFlow:
    def __init__(self, run: Run, backlog: Backlog) -> None:
        self._run, self._backlog, self._screen = run, backlog, Screen(run.settings)
        self._enabled = run.settings.send_scores and not run.api.transport.collector
        # No finding up to this revision is due, as long as the backlog admits no further session.
        self._seen_through, self._admissions = -1, 0
        self._asked: list[ScoreDue] = []
        self.lane = Lane(run.wake, self._record, _pause)

    def _record(self, _: None) -> None:
        with self._run.writing():
            note_scores_sent(self._run.store, self._backlog.destination.n, self._asked)
        self._run.progress_at = time.monotonic()

    def launch(self) -> float:
        if self.lane.busy or not self._enabled:
            return NEVER
        if not self.lane.backoff.ready:
            return self.lane.backoff.next_try_at
        batch = list(islice(self._due(), SCORES_PER_REQUEST))
        if not batch:
            return NEVER
        if len(batch) < SCORES_PER_REQUEST and not self._run.reading_done:
            send_at = self.lane.started_at + (UPDATE_S if all(due.sent_before for due, _ in batch) else GATHER_S)
            if time.monotonic() < send_at:
                return send_at
        self._asked = [due for due, _ in batch]
        scores = [self._score(due, place) for due, place in batch]
        self.lane.start(lambda: _post(self._run.api, scores))
        return NEVER

    def _due(self) -> Iterator[tuple[ScoreDue, Place | None]]:
        store, backlog, consent = self._run.store, self._backlog, Consent()
        if self._admissions != backlog.admissions:
            self._admissions, self._seen_through = backlog.admissions, -1
        # The next look starts at the first finding that is due, or that waits for its turn to be linked or closed.
        revision, open_from = store.revision, NEVER
        for due in scores_due(store, backlog.destination.n, self._seen_through):
            session = backlog.sessions.get(due.session_id)
            place = place_of(store, due.turn_id) if session and due.turn_id else None
            if session is None or (place and not backlog.rules.wants(place)) or not consent.given(session):
                continue
            open_from = min(open_from, due.revision)
            if not due.turn_id or (place and backlog.rules.releases(place)):
                yield due, place
        self._seen_through = int(min(revision, open_from - 1))

    def _score(self, due: ScoreDue, place: Place | None) -> Score:
        session = self._backlog.sessions[due.session_id]
        store, comment = self._run.store, self._screen.text(due.summary, session)[:COMMENT_CHARS]
        score = Score(due.id, due.kind, due.value, "NUMERIC", iso_time(due.at_ms), comment)
        if place:
            score.trace_id, root = place.trace_id, get_turn(store, place.root_id)
        else:
            score.session_id, root = session.id, next(iter(turns_of(store, session.id)), None)
        score.environment = root.labels.environment if root else ""
        return score


def _pause(backoff: Backoff, failure: Failure) -> None:
    if not backoff.failure:
        log.warning("Findings could not be sent as scores, and wait. %s", failure)
    backoff.fail(failure)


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
            raise Unsure("Langfuse could not store some scores.")
        if len(errors) < len(scores):
            if errors:
                log.warning("Langfuse refused %d of %d scores.", len(errors), len(scores))
            return
    api.wait_for_turn()
    api.transport.post("/api/public/scores", encode(scores))
