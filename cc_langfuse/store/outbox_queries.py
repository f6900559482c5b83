"""Reads what a destination has been sent, and what it still lacks."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing

from msgspec import Struct

from cc_langfuse.model import Observation, Session
from cc_langfuse.store.database import Store
from cc_langfuse.store.outbox import Parcel
from cc_langfuse.store.records import (
    OUTLINE_COLUMNS,
    PAYLOAD_COLUMNS,
    SESSION_COLUMNS,
    as_json,
    observation_from,
    session_from,
)

_IN_LIST = "IN (SELECT value FROM json_each(?2))"
_PLACE_COLUMNS = "t.id, t.session_id, t.root_id, t.trace_id, t.agent_id != '', t.closed AND root.closed"
_ROOT = "CROSS JOIN turns root ON root.id = t.root_id"
_UNSENT = "FROM observations o WHERE o.turn_id = t.id AND o.ready > coalesce(c.through, 0)"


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
    return _unsent(store, f"t.session_id {_IN_LIST}", destination, as_json(session_ids))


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
    query = f"SELECT turn_id, sent_ms FROM cursors WHERE destination = ?1 AND turn_id {_IN_LIST}"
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
        AND (t.session_id NOT IN (SELECT value FROM json_each(?4)) OR t.id NOT {_IN_LIST} AND EXISTS (
            SELECT 1 FROM cursors c WHERE c.destination = ?1 AND c.turn_id = t.id AND NOT EXISTS (SELECT 1 {_UNSENT})))
        GROUP BY t.session_id"""
    ids = None if session_ids is None else as_json(session_ids)
    return dict(store.db.execute(query, (destination, as_json(unfinished_roots), ids, as_json(incomplete))))
