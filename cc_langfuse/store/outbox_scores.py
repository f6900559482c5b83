"""Which findings a destination has as scores."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from cc_langfuse.store.database import Store


class ScoreDue(Struct, frozen=True, gc=False):
    """A finding that is new or changed; or, with revision 0, one that was sent and no longer holds."""

    id: str
    session_id: str
    turn_id: str
    kind: str
    at_ms: int
    revision: int
    value: float
    summary: str


def findings_mark(store: Store) -> tuple[int, int]:
    """Changes whenever a finding is added, changed or removed."""
    query = "SELECT (SELECT count(*) FROM findings), (SELECT coalesce(max(revision), 0) FROM findings)"
    count, revision = store.db.execute(query).fetchone()
    return count, revision


def scores_due(store: Store, destination: int) -> list[ScoreDue]:
    query = """
        SELECT f.id, f.session_id, f.turn_id, f.kind, f.at_ms, f.revision, f.value, f.summary FROM findings f
        LEFT JOIN sent_scores s ON s.destination = ?1 AND s.id = f.id WHERE s.revision IS NOT f.revision
        UNION ALL
        SELECT id, session_id, turn_id, kind, at_ms, 0, 0.0, '' FROM sent_scores s
        WHERE destination = ?1 AND revision > 0 AND NOT EXISTS (SELECT 1 FROM findings f WHERE f.id = s.id)"""
    return [ScoreDue(*row) for row in store.db.execute(query, (destination,))]


def note_scores_sent(store: Store, destination: int, scores: Iterable[ScoreDue]) -> None:
    rows = [(destination, s.id, s.session_id, s.turn_id, s.kind, s.at_ms, s.revision) for s in scores]
    store.db.executemany("REPLACE INTO sent_scores VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
