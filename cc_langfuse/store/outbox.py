"""What each destination has been sent, and what it still lacks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cc_langfuse.model import Observation, Session, now_ms
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import (
    OUTLINE_COLUMNS,
    PAYLOAD_COLUMNS,
    SESSION_COLUMNS,
    as_json,
    observation_from,
    session_from,
)

_FIRST_WINDOW = "first_window_ms"
ParcelState = Literal["unsure", "queued", "set_aside"]
_IN_SECOND = "IN (SELECT value FROM json_each(?2))"
_PLACE_COLUMNS = "t.id, t.session_id, t.root_id, t.trace_id, t.agent_id != '', t.closed AND root.closed"
_ROOT = "CROSS JOIN turns root ON root.id = t.root_id"
_UNSENT = "FROM observations o WHERE o.turn_id = t.id AND o.ready > coalesce(c.through, 0)"


class Destination(Struct, frozen=True):
    # 0 until the server has said which project the keys belong to.
    n: int
    host: str
    project_id: str
    since_ms: int
    probe_before_ms: int = 0
    last_delivery_ms: int = 0


def find_destination(store: Store, route: str) -> Destination | None:
    query = "SELECT d.* FROM routes r JOIN destinations d ON d.n = r.destination WHERE r.digest = ?"
    row = store.db.execute(query, (route,)).fetchone()
    return None if row is None else Destination(*row)


def first_window(store: Store, default_ms: int) -> int:
    """Where the history of a destination that has not answered yet begins."""
    return int(store.get(_FIRST_WINDOW, default_ms))


def keep_first_window(store: Store, destination: Destination) -> None:
    """The window outlives failed attempts, also with other keys or another URL, until some destination is known."""
    if destination.n:
        store.db.execute("DELETE FROM meta WHERE key = ?", (_FIRST_WINDOW,))
    else:
        store.put(_FIRST_WINDOW, destination.since_ms)


def add_destination(store: Store, route: str, new: Destination) -> Destination:
    """Gives the one on record if other keys led to the same project before."""
    store.db.execute(
        "INSERT OR IGNORE INTO destinations (host, project_id, since_ms, probe_before_ms) VALUES (?, ?, ?, ?)",
        (new.host, new.project_id, new.since_ms, new.probe_before_ms),
    )
    known = destination_for_project(store, new.host, new.project_id) or new
    store.db.execute("REPLACE INTO routes VALUES (?, ?)", (route, known.n))
    keep_first_window(store, known)
    return known


def destination_for_project(store: Store, host: str, project_id: str) -> Destination | None:
    row = store.db.execute(
        "SELECT * FROM destinations WHERE host = ? AND project_id = ?", (host, project_id)
    ).fetchone()
    return None if row is None else Destination(*row)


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


class Place(Struct, frozen=True, gc=False):
    """What decides whether a turn may be sent."""

    turn_id: str
    session_id: str
    root_id: str
    trace_id: str
    subagent: bool
    # Both the turn and the root of its trace.
    closed: bool


class Unsent(Struct, gc=False):
    """The final observations beyond a turn's cursor."""

    place: Place
    cursor: int
    count: int
    latest_ms: int


class SentSpan(Struct, frozen=True, gc=False):
    id: str
    name: str
    start_ms: int


class SentTurn(Struct, frozen=True, gc=False):
    place: Place
    through: int
    sent_ms: int


def unsent_since(store: Store, destination: int, revision: int) -> list[Unsent]:
    return _unsent(store, "t.revision > ?2", destination, revision)


def unsent_in(store: Store, destination: int, session_ids: Iterable[str]) -> list[Unsent]:
    return _unsent(store, f"t.session_id {_IN_SECOND}", destination, as_json(session_ids))


def _unsent(store: Store, condition: str, destination: int, value: int | str) -> list[Unsent]:
    query = f"""
        SELECT {_PLACE_COLUMNS}, coalesce(c.through, 0), (SELECT count(*) {_UNSENT}),
            (SELECT end_ms {_UNSENT} ORDER BY o.ready DESC LIMIT 1)
        FROM turns t LEFT JOIN cursors c ON c.destination = ?1 AND c.turn_id = t.id {_ROOT}
        WHERE {condition} AND EXISTS (SELECT 1 {_UNSENT})"""
    return [Unsent(Place(*row[:6]), *row[6:]) for row in store.db.execute(query, (destination, value))]


def incomplete_sessions(store: Store, destination: int) -> list[str]:
    """Those of which the destination lacks something final, whether or not it may be sent."""
    query = f"""
        SELECT t.session_id FROM turns t LEFT JOIN cursors c ON c.destination = ?1 AND c.turn_id = t.id
        WHERE EXISTS (SELECT 1 {_UNSENT})
        UNION SELECT t.session_id FROM parcels p CROSS JOIN turns t ON t.id = p.turn_id WHERE p.destination = ?1"""
    return [row[0] for row in store.db.execute(query, (destination,))]


def sessions_by_id(store: Store, ids: Iterable[str]) -> list[Session]:
    query = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE id IN (SELECT value FROM json_each(?))"
    return [session_from(row) for row in store.db.execute(query, (as_json(ids),))]


def parcels_of(store: Store, destination: int) -> list[tuple[Place, Parcel]]:
    query = f"""
        SELECT {_PLACE_COLUMNS}, p.n, p.turn_id, p.state, p.at_ms, p.reason, p.span_ids, p.failures
        FROM parcels p CROSS JOIN turns t ON t.id = p.turn_id {_ROOT} WHERE p.destination = ? ORDER BY p.n"""
    return [
        (Place(*place), Parcel(n, turn_id, state, at_ms, reason, ids.split(), failures))
        for *place, n, turn_id, state, at_ms, reason, ids, failures in store.db.execute(query, (destination,))
    ]


def place_of(store: Store, turn_id: str) -> Place | None:
    """None while a subagent waits for its link."""
    row = store.db.execute(f"SELECT {_PLACE_COLUMNS} FROM turns t {_ROOT} WHERE t.id = ?", (turn_id,)).fetchone()
    return None if row is None else Place(*row)


def read_unsent(store: Store, turn_id: str, cursor: int, budget: int) -> tuple[list[Observation], int, int]:
    """The next observations of a turn, until their size reaches `budget`; the cursor after them; and that size."""
    query = f"""
        SELECT {OUTLINE_COLUMNS}, {PAYLOAD_COLUMNS} FROM observations o JOIN payloads p USING (n)
        WHERE o.turn_id = ? AND o.ready > ? ORDER BY o.ready"""
    found, size = [], 0
    with closing(store.db.execute(query, (turn_id, cursor))) as rows:
        for row in rows:
            found.append(observation := observation_from(row))
            cursor, size = row[6], size + size_of(observation)
            if size >= budget:
                break
    return found, cursor, size


def size_of(observation: Observation) -> int:
    """In characters, with an allowance for all that is not text."""
    return 600 + len(observation.input) + len(observation.output) + len(observation.thinking)


def files_of(store: Store, session_ids: Iterable[str]) -> list[tuple[str, str]]:
    """Session and path, for those of the sessions that have a turn."""
    query = """
        SELECT session_id, path FROM files f WHERE session_id IN (SELECT value FROM json_each(?))
        AND EXISTS (SELECT 1 FROM turns t WHERE t.session_id = f.session_id)"""
    return store.db.execute(query, (as_json(session_ids),)).fetchall()


def begun_sessions(store: Store, destination: int) -> set[str]:
    return {
        row[0]
        for row in store.db.execute("SELECT session_id FROM begun_sessions WHERE destination = ?", (destination,))
    }


def first_traces(store: Store, session_ids: Iterable[str]) -> list[str]:
    query = """
        SELECT (SELECT trace_id FROM turns WHERE session_id = value AND agent_id = '' ORDER BY start_ms LIMIT 1)
        FROM json_each(?)"""
    return [row[0] for row in store.db.execute(query, (as_json(session_ids),)) if row[0]]


def spans_by_id(store: Store, ids: Iterable[str]) -> list[SentSpan]:
    query = "SELECT id, name, start_ms FROM observations WHERE id IN (SELECT value FROM json_each(?))"
    return [SentSpan(*row) for row in store.db.execute(query, (as_json(ids),))]


def sent_turns(store: Store, destination: int, since_ms: int) -> list[SentTurn]:
    """The turns with a cursor, in the traces that began at `since_ms` or later, trace by trace."""
    query = f"""
        SELECT {_PLACE_COLUMNS}, c.through, c.sent_ms FROM cursors c CROSS JOIN turns t ON t.id = c.turn_id {_ROOT}
        WHERE c.destination = ? AND root.start_ms >= ? ORDER BY root.start_ms, root.id"""
    return [SentTurn(Place(*row[:6]), *row[6:]) for row in store.db.execute(query, (destination, since_ms))]


def sent_spans(store: Store, turn: SentTurn) -> list[SentSpan]:
    query = "SELECT id, name, start_ms FROM observations WHERE turn_id = ? AND ready BETWEEN 1 AND ?"
    return [SentSpan(*row) for row in store.db.execute(query, (turn.place.turn_id, turn.through))]


def last_sent(store: Store, destination: int, turn_ids: Iterable[str]) -> dict[str, int]:
    """When part of each turn last went out; turns of which nothing did are left out."""
    query = f"SELECT turn_id, sent_ms FROM cursors WHERE destination = ?1 AND turn_id {_IN_SECOND}"
    return dict(store.db.execute(query, (destination, as_json(turn_ids))))


def turn_counts(
    store: Store,
    destination: int,
    session_ids: Iterable[str] | None,
    *,
    incomplete: Iterable[str],
    unfinished_roots: Iterable[str],
) -> dict[str, int]:
    """By session (None: all): the closed turns of the main thread that were sent whole, less `unfinished_roots`.

    Only the turns of the `incomplete` sessions are looked into.
    """
    chosen = "?3 IS NULL" if session_ids is None else "t.session_id IN (SELECT value FROM json_each(?3))"
    query = f"""
        SELECT t.session_id, count(*) FROM turns t WHERE {chosen} AND t.agent_id = '' AND t.closed
        AND (t.session_id NOT IN (SELECT value FROM json_each(?4)) OR t.id NOT {_IN_SECOND} AND EXISTS (
            SELECT 1 FROM cursors c WHERE c.destination = ?1 AND c.turn_id = t.id AND NOT EXISTS (SELECT 1 {_UNSENT})))
        GROUP BY t.session_id"""
    ids = None if session_ids is None else as_json(session_ids)
    return dict(store.db.execute(query, (destination, as_json(unfinished_roots), ids, as_json(incomplete))))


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
