"""Fills a new store from a corrupt one, row for row: delivery records refer to revisions, so those must not change."""

from __future__ import annotations

import os
import sqlite3

from cc_langfuse.model import Session, now_ms
from cc_langfuse.store import analysis, writing
from cc_langfuse.store.database import Store
from cc_langfuse.store.other_store import OtherStore


def copy_all(store: Store, other: OtherStore) -> None:
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    with store.transaction():
        lost = {table for (table,) in store.db.execute(query).fetchall() if not _copy(store, other, table)}
        other.damaged = bool(lost)
        latest = " UNION ALL ".join(
            f"SELECT max({column}) AS r FROM {table} WHERE typeof({column}) = 'integer'"
            for table, column in [(t, "revision") for t in ("sessions", "turns", "observations", "findings")]
            + [("cursors", "through")]
        )
        highest = store.db.execute(f"SELECT max(r) FROM ({latest})").fetchone()[0] or 0
        store.take_revisions(max(0, highest - store.revision))
        if lost:
            _mend_sessions(store, lost)
            _distrust_delivery(store, lost)
            analysis.start_over(store, "")


def _copy(store: Store, other: OtherStore, table: str) -> bool:
    """Whether every row came across."""
    other.damaged = False
    for row in other.rows(table):
        try:
            store.db.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        except sqlite3.IntegrityError:
            other.damaged = True
    return not other.damaged


def _mend_sessions(store: Store, lost: set[str]) -> None:
    """Transcripts that are still there are read again, which adds only what is missing. The rest keep what is left."""
    db = store.db
    db.create_function("on_disk", 1, lambda path: isinstance(path, str) and os.path.isfile(path))
    db.execute(
        """UPDATE files SET offset = 0, checksum = 0, in_long_line = 0, size = -1, damaged_lines = 0, unknown_rows = 0,
        unsettled = 0, state = x'' WHERE on_disk(path)"""
    )
    # Where the list of files has gaps, any session may be among those.
    read_again = "1" if "files" in lost else "session_id IN (SELECT session_id FROM files WHERE size = -1)"
    db.execute(f"DELETE FROM observations WHERE n NOT IN (SELECT n FROM payloads) AND {read_again}")
    # A subagent gets its name when it is linked, so it must be linked again.
    db.execute(f"DELETE FROM turns WHERE agent_id != '' AND id NOT IN (SELECT id FROM observations) AND {read_again}")
    db.execute("DELETE FROM payloads WHERE n NOT IN (SELECT n FROM observations)")
    db.execute("INSERT OR IGNORE INTO payloads SELECT n, '{}', '', '', '', '', '' FROM observations")
    homeless = """
        SELECT session_id, min(start_ms), max(end_ms) FROM observations
        WHERE session_id NOT IN (SELECT id FROM sessions) GROUP BY 1"""
    for id, start_ms, end_ms in db.execute(homeless).fetchall():
        writing.save_session(store, Session(id, start_ms=start_ms, end_ms=end_ms, changed_ms=end_ms))


def _distrust_delivery(store: Store, lost: set[str]) -> None:
    """What is read again looks new, so the sender must ask the destination before it sends any of it."""
    store.db.execute("DELETE FROM begun_sessions")
    store.db.execute("UPDATE destinations SET probe_before_ms = ?", (now_ms(),))
    # A cursor alone would pass an undelivered span as delivered, or speak for the next destination of that number.
    if lost & {"parcels", "destinations"}:
        for table in ("cursors", "parcels", "found_spans", "sent_scores"):
            store.db.execute(f"DELETE FROM {table}")
    store.db.execute("DELETE FROM routes WHERE destination NOT IN (SELECT n FROM destinations)")
