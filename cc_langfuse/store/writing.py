"""Stores what assembly gives. Call these inside a transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import astuple

from cc_langfuse.model import Launch, Observation, Session, Turn
from cc_langfuse.pricing import PriceList
from cc_langfuse.store.costs import cost_columns
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import USAGE_COLUMNS, as_json

_encode = msgspec.json.Encoder().encode
_COMMON = "id, session_id, turn_id, revision, ready, kind, name, start_ms, end_ms, level, status, subject"
_CALL = f"model, fast, {USAGE_COLUMNS}, cost, cost_parts"
_UNKNOWN_USAGE = (None,) * 9


def _upsert(columns: str, changing: str) -> str:
    """What is final stays as it was sent, except that a turn or a tool call is completed by rows that come late."""
    updates = ", ".join(
        f"{name} = excluded.{name}" for name in f"revision, end_ms, level, status, {changing}".split(", ")
    )
    return f"""
        INSERT INTO observations ({_COMMON}, {columns}) VALUES ({", ".join("?" * (columns.count(",") + 13))})
        ON CONFLICT (id) DO UPDATE SET {updates}, ready = CASE ready WHEN 0 THEN excluded.ready ELSE ready END
        WHERE session_id = excluded.session_id
            AND (ready = 0 OR (kind IN ('turn', 'agent', 'tool') AND excluded.ready AND excluded.end_ms > end_ms))"""


_SAVE_CALL = _upsert(_CALL, f"subject, {_CALL}")
_SAVE_OTHER = _upsert("tool, generation_id", "tool")
_SAVE_PAYLOAD = """
    INSERT OR FAIL INTO payloads (n, metadata, calls, results, thinking, input, output)
    SELECT n, ?, ?, ?, ?, ?, ? FROM observations WHERE id = ? AND revision = ?
    ON CONFLICT (n) DO UPDATE SET metadata = excluded.metadata, calls = excluded.calls, thinking = excluded.thinking,
        output = CASE excluded.output WHEN '' THEN output ELSE excluded.output END"""
_SAVE_TURN = f"""
    INSERT INTO turns ({", ".join(Turn.__struct_fields__)}, revision) VALUES ({"?, " * len(Turn.__struct_fields__)}?)
    ON CONFLICT (id) DO UPDATE SET closed = max(closed, excluded.closed), revision = excluded.revision"""
_SAVE_LAUNCH = f"""
    REPLACE INTO launches (session_id, {", ".join(Launch.__struct_fields__)})
    VALUES (?{", ?" * len(Launch.__struct_fields__)})"""
_SAVE_SESSION = f"""
    REPLACE INTO sessions ({", ".join(Session.__struct_fields__)})
    VALUES ({", ".join("?" * len(Session.__struct_fields__))})"""


def save_observations(
    store: Store, session_id: str, turns: Collection[Turn], observations: Collection[Observation], prices: PriceList
) -> None:
    first = store.take_revisions(len(observations) + 1)
    calls: list[tuple[object, ...]] = []
    others: list[tuple[object, ...]] = []
    payloads = []
    for revision, o in enumerate(observations, first):
        ready = revision if o.final else 0
        common = (o.id, session_id, o.turn_id, revision, ready, o.kind, o.name, o.start_ms, o.end_ms, o.level, o.status)
        if o.kind != "generation":
            others.append((*common, o.subject, o.tool, o.generation_id))
        elif o.usage is None:
            calls.append((*common, o.subject, o.model, int(o.fast), *_UNKNOWN_USAGE))
        else:
            cost = cost_columns(prices, o.name, o.model, o.usage, o.fast, o.start_ms)
            calls.append((*common, o.subject, o.model, int(o.fast), *astuple(o.usage), *cost))
        links = " ".join(o.calls), " ".join(o.results)
        payloads.append((_encode(o.metadata).decode(), *links, o.thinking, o.input, o.output, o.id, revision))
    store.db.executemany(_SAVE_CALL, calls)
    store.db.executemany(_SAVE_OTHER, others)
    store.db.executemany(_SAVE_PAYLOAD, payloads)
    last = first + len(observations)
    store.db.executemany(_SAVE_TURN, [(*astuple(turn)[:-1], _encode(turn.labels).decode(), last) for turn in turns])
    if touched := {o.turn_id for o in observations}.difference([turn.id for turn in turns]):
        store.db.executemany("UPDATE turns SET revision = ? WHERE id = ?", [(last, id) for id in touched])


def save_launches(store: Store, session_id: str, launches: Iterable[Launch]) -> None:
    store.db.executemany(_SAVE_LAUNCH, [(session_id, *astuple(launch)) for launch in launches])


def save_session(store: Store, session: Session) -> None:
    session.revision = store.take_revisions()
    store.db.execute(_SAVE_SESSION, astuple(session))


def save_link(store: Store, turn: Turn) -> None:
    revision, labels = store.take_revisions(), _encode(turn.labels).decode()
    query = """
        UPDATE turns SET name = ?, root_id = ?, trace_id = ?, parent_id = ?, link = ?, labels = ?, revision = ?
        WHERE id = ?"""
    store.db.execute(
        query, (turn.name, turn.root_id, turn.trace_id, turn.parent_id, turn.link, labels, revision, turn.id)
    )
    store.db.execute("UPDATE observations SET name = ?, revision = ? WHERE id = ?", (turn.name, revision, turn.id))


def clear_stale(store: Store, ids: list[str], since_revision: int) -> None:
    """Ends open observations whose rows are gone from their file.

    Where their turn was read again without them, Claude Code withdrew them. Otherwise the file was cut or replaced,
    and they are kept as far as they got.
    """
    query = """
        SELECT o.n, o.turn_id, root.revision > ?2 OR root.ready FROM observations o
        JOIN observations root ON root.id = o.turn_id
        WHERE o.id IN (SELECT value FROM json_each(?1)) AND o.ready = 0 AND o.revision <= ?2"""
    for n, turn_id, withdrawn in store.db.execute(query, (as_json(ids), since_revision)).fetchall():
        revision = store.take_revisions()
        if withdrawn:
            store.db.execute("DELETE FROM observations WHERE n = ?", (n,))
            store.db.execute("DELETE FROM payloads WHERE n = ?", (n,))
        else:
            store.db.execute("UPDATE observations SET ready = ?1, revision = ?1 WHERE n = ?2", (revision, n))
        store.db.execute(
            "UPDATE turns SET closed = max(closed, ?), revision = ? WHERE id = ?", (not withdrawn, revision, turn_id)
        )
