"""Which findings a destination has as scores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct

from cc_langfuse.store.database import Store


class ScoreDue(Struct, frozen=True, gc=False):
    id: str
    session_id: str
    turn_id: str
    kind: str
    at_ms: int
    value: float
    summary: str
    revision: int
    sent_before: bool


def scores_due(store: Store, destination: int, after_revision: int) -> Iterator[ScoreDue]:
    """The findings that are new or changed, in that order. One that was withdrawn before it was sent is not due."""
    query = """
        SELECT f.id, f.session_id, f.turn_id, f.kind, f.at_ms, f.value, f.summary, f.revision, s.id IS NOT NULL
        FROM findings f LEFT JOIN sent_scores s ON s.destination = ? AND s.id = f.id
        WHERE f.revision > ? AND s.revision IS NOT f.revision AND (f.value != 0 OR s.id IS NOT NULL)
        ORDER BY f.revision"""
    return (ScoreDue(*row) for row in store.db.execute(query, (destination, after_revision)))


def note_scores_sent(store: Store, destination: int, scores: Iterable[ScoreDue]) -> None:
    rows = [(destination, score.id, score.session_id, score.revision) for score in scores]
    store.db.executemany("REPLACE INTO sent_scores VALUES (?, ?, ?, ?)", rows)
