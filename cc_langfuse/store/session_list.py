"""Sessions that a window holds, and their lengths."""

from __future__ import annotations

from cc_langfuse.model import Session
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import SESSION_COLUMNS, session_from
from cc_langfuse.store.window import OF_PROJECT, Window, inside, parameters


def latest_sessions(store: Store, window: Window, limit: int) -> list[Session]:
    query = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE {_active(window)} ORDER BY end_ms DESC, id LIMIT :limit"
    return [session_from(row) for row in store.db.execute(query, parameters(window, limit=limit or -1))]


def count_sessions(store: Store, window: Window) -> int:
    query = f"SELECT count(*) FROM sessions s WHERE {_active(window)}"
    return int(store.db.execute(query, parameters(window)).fetchone()[0])


def sizes_by_length(
    store: Store, window: Window, short_ms: int, long_ms: int
) -> dict[int, tuple[int, int | None, int]]:
    """Sessions, tokens and calls of unknown usage: under `short_ms` at 0, up to `long_ms` at 1, the rest at 2."""
    length = f"(s.end_ms - s.start_ms >= {short_ms:d}) + (s.end_ms - s.start_ms > {long_ms:d})"
    counts = f"SELECT {length}, count(*) FROM sessions s WHERE {_active(window)} GROUP BY 1"
    tokens = f"""
        SELECT {length},
            sum(input_tokens + output_tokens + cache_read + cache_write_5m + cache_write_1h + cache_write_other),
            count(*) - count(input_tokens)
        FROM observations o CROSS JOIN sessions s ON s.id = o.session_id
        WHERE o.kind = 'generation' AND {inside(window)} GROUP BY 1"""
    used = {row[0]: row[1:] for row in store.db.execute(tokens, parameters(window))}
    return {band: (count, *used.get(band, (0, 0))) for band, count in store.db.execute(counts, parameters(window))}


def _active(window: Window) -> str:
    """A session that was resumed after the window has not run in it for that. One with only a title never ran."""
    timed = """s.end_ms >= :since AND s.start_ms < :until AND (s.start_ms >= :since OR s.end_ms < :until OR EXISTS (
        SELECT 1 FROM turns t CROSS JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id = s.id AND t.start_ms < :until AND o.start_ms >= :since AND o.start_ms < :until))"""
    return f"s.end_ms > 0 AND {timed if window.is_timed else 1} AND {OF_PROJECT}"
