"""Records the way of spans to one destination: claimed before a request, settled after its answer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cc_langfuse.model import now_ms
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import as_json

ParcelState = Literal["unsure", "queued", "set_aside"]


class Parcel(Struct, frozen=True, gc=False):
    """Spans of one turn that are not known to be delivered."""

    n: int
    turn_id: str
    state: ParcelState
    at_ms: int
    reason: str
    span_ids: list[str]
    failures: int

    @property
    def suspect(self) -> bool:
        """Whether the server may be unable to take one of its spans. One failure is ordinary."""
        return self.failures > 1


class Outbox:
    """Call the methods that write inside a transaction. Those that can lose a race to another process say so."""

    def __init__(self, store: Store, destination: int) -> None:
        self._db, self._destination = store.db, destination

    def advance(self, turn_id: str, start: int, through: int) -> bool:
        """Moves a turn's cursor, unless it is no longer at `start`."""
        query = """
            INSERT INTO cursors VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET through = ?3, sent_ms = ?4 WHERE through = ?5"""
        return self._db.execute(query, (self._destination, turn_id, through, now_ms(), start)).rowcount > 0

    def take(self, parcel: Parcel) -> bool:
        """Removes a parcel, unless another process did. Its spans count as delivered until they are held again."""
        return self._db.execute("DELETE FROM parcels WHERE n = ?", (parcel.n,)).rowcount > 0

    def hold(
        self, turn_id: str, ids: list[str], state: ParcelState, *, reason: str = "", at_ms: int = 0, failures: int = 0
    ) -> Parcel:
        at_ms = at_ms or now_ms()
        row = (self._destination, turn_id, state, at_ms, reason, " ".join(ids), failures)
        n = self._db.execute("INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        return Parcel(n or 0, turn_id, state, at_ms, reason, ids, failures)

    def note_delivery(self, turn_ids: Iterable[str]) -> None:
        values = (now_ms(), self._destination)
        self._db.execute("UPDATE destinations SET last_delivery_ms = ? WHERE n = ?", values)
        query = "UPDATE cursors SET sent_ms = ? WHERE destination = ? AND turn_id IN (SELECT value FROM json_each(?))"
        self._db.execute(query, (*values, as_json(turn_ids)))

    def begin_sessions(self, session_ids: Iterable[str]) -> None:
        rows = [(self._destination, session_id) for session_id in session_ids]
        self._db.executemany("INSERT OR IGNORE INTO begun_sessions VALUES (?, ?)", rows)

    def keep_found(self, spans_by_trace: Mapping[str, Sequence[str]]) -> None:
        query = "INSERT INTO found_spans VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET span_ids = span_ids || ' ' || ?3"
        rows = ((self._destination, trace_id, " ".join(ids)) for trace_id, ids in spans_by_trace.items())
        self._db.executemany(query, rows)

    def found_in(self, trace_id: str) -> set[str]:
        query = "SELECT span_ids FROM found_spans WHERE destination = ? AND trace_id = ?"
        row = self._db.execute(query, (self._destination, trace_id)).fetchone()
        return set(row[0].split()) if row else set()


@contextmanager
def one_moment(store: Store) -> Iterator[None]:
    """The reads inside it see the same state of the store, whatever is committed meanwhile."""
    store.db.execute("SAVEPOINT reading")
    try:
        yield
    finally:
        if store.db.in_transaction:
            store.db.execute("RELEASE reading")


def flush_to_disk(store_path: Path) -> None:
    """Makes what was committed survive a power cut. Any thread may call it, and it holds up no writer."""
    # Without a log, all is in the main file. Some network file systems cannot sync, which must not stop delivery.
    with suppress(OSError), open(f"{store_path}-wal", "r+b", buffering=0) as log:
        os.fsync(log)


def outside_changes(store: Store) -> int:
    """A number that moves when any other connection commits."""
    return int(store.db.execute("PRAGMA data_version").fetchone()[0])


def forget_session(store: Store, session_id: str) -> None:
    """Drops the delivery records of a session. Call it before the session's turns are deleted."""
    for table, column, of_turn in (
        ("cursors", "turn_id", "id"),
        ("parcels", "turn_id", "id"),
        ("found_spans", "trace_id", "trace_id"),
    ):
        query = f"DELETE FROM {table} WHERE {column} IN (SELECT {of_turn} FROM turns WHERE session_id = ?)"
        store.db.execute(query, (session_id,))
    for table in ("begun_sessions", "sent_scores"):
        store.db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
