"""Reads sessions, turns and observations back as the records of `model.py`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from cc_langfuse.errors import UserError
from cc_langfuse.model import Cost, Labels, Observation, Session, Turn, Usage
from cc_langfuse.store.database import Store

SESSION_COLUMNS = ", ".join(f"s.{name}" for name in Session.__struct_fields__)
TURN_COLUMNS = ", ".join(f"t.{name}" for name in Turn.__struct_fields__)
USAGE_COLUMNS = (
    "input_tokens, output_tokens, cache_read, cache_write_5m, cache_write_1h, cache_write_other, web_searches"
)
OUTLINE_COLUMNS = (
    "o.id, o.turn_id, o.kind, o.name, o.start_ms, o.end_ms, o.ready, o.level, o.status, o.subject, "
    f"o.model, o.fast, o.cost_parts, o.tool, o.generation_id, {USAGE_COLUMNS}"
)
PAYLOAD_COLUMNS = "p.metadata, p.calls, p.results, p.thinking, p.input, p.output"

_decode_cost = msgspec.json.Decoder(Cost).decode
_decode_labels = lru_cache(maxsize=64)(msgspec.json.Decoder(Labels).decode)


def as_json(values: Iterable[object]) -> str:
    """A list of any length as one SQL parameter, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(list(values)).decode()


def session_from(row: Sequence[Any]) -> Session:
    session = Session(*row)
    session.opted_out = bool(session.opted_out)
    return session


def turn_from(row: Sequence[Any]) -> Turn:
    turn = Turn(*row)
    turn.closed, turn.labels = bool(turn.closed), _decode_labels(row[-1])
    return turn


def observation_from(row: Sequence[Any]) -> Observation:
    """From `OUTLINE_COLUMNS`, which `PAYLOAD_COLUMNS` may follow."""
    id, turn_id, kind, name, start_ms, end_ms, ready, level, status, subject, model, fast, cost, tool, call = row[:15]
    found = Observation(id, turn_id, kind, name, start_ms, end_ms, ready > 0, level, status, subject)
    if kind == "generation":
        found.model, found.fast = model, bool(fast)
        found.usage = None if row[15] is None else Usage(*row[15:22])
        found.cost = None if cost is None else _decode_cost(cost)
    else:
        found.tool, found.generation_id = tool, call
    if len(row) > 22:
        metadata, calls, results, found.thinking, found.input, found.output = row[22:28]
        found.metadata, found.calls, found.results = msgspec.json.decode(metadata), calls.split(), results.split()
    return found


def get_session(store: Store, session_id: str) -> Session | None:
    row = store.db.execute(f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE id = ?", (session_id,)).fetchone()
    return None if row is None else session_from(row)


def find_session(store: Store, prefix: str) -> Session:
    """The one session whose id is, or starts with, what the user typed."""
    query = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE substr(id, 1, length(?1)) = ?1 ORDER BY id LIMIT 4"
    found = [session_from(row) for row in store.db.execute(query, (prefix,))] if prefix else []
    if not found:
        raise UserError(f"No session has an id that starts with {prefix!r}. `cc-langfuse sessions` lists them.")
    if len(found) > 1 and found[0].id != prefix:
        raise UserError(f"{prefix!r} fits several sessions ({', '.join(s.id for s in found)}). Give more of the id.")
    return found[0]


def sessions_changed(store: Store, after_revision: int = -1) -> list[Session]:
    query = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE revision > ? ORDER BY revision"
    return [session_from(row) for row in store.db.execute(query, (after_revision,))]


def get_turn(store: Store, turn_id: str) -> Turn | None:
    row = store.db.execute(f"SELECT {TURN_COLUMNS} FROM turns t WHERE id = ?", (turn_id,)).fetchone()
    return None if row is None else turn_from(row)


def turns_of(store: Store, session_id: str) -> list[Turn]:
    query = f"SELECT {TURN_COLUMNS} FROM turns t WHERE session_id = ? ORDER BY start_ms, number"
    return [turn_from(row) for row in store.db.execute(query, (session_id,))]


def observations_of(
    store: Store, session_id: str, *, payloads: bool = False, after_revision: int = -1
) -> Iterator[Observation]:
    """In the order of their start. Without `payloads` they have no input, output, thinking or metadata."""
    columns, join = (f", {PAYLOAD_COLUMNS}", "JOIN payloads p USING (n)") if payloads else ("", "")
    query = f"""
        SELECT {OUTLINE_COLUMNS}{columns} FROM turns t JOIN observations o ON o.turn_id = t.id {join}
        WHERE t.session_id = ?1 AND t.revision > ?2 AND o.revision > ?2 ORDER BY o.start_ms, o.n"""
    return map(observation_from, store.db.execute(query, (session_id, after_revision)))


def observations_by_id(store: Store, ids: Iterable[str]) -> dict[str, Observation]:
    """With their payloads."""
    query = f"""
        SELECT {OUTLINE_COLUMNS}, {PAYLOAD_COLUMNS} FROM observations o JOIN payloads p USING (n)
        WHERE o.id IN (SELECT value FROM json_each(?))"""
    return {row[0]: observation_from(row) for row in store.db.execute(query, (as_json(ids),))}
