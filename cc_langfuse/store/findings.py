"""Keeps findings, and lists them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from cc_langfuse.store.database import Store
from cc_langfuse.store.records import as_json
from cc_langfuse.store.window import Window, inside, parameters

_COLUMNS = "f.id, f.session_id, f.turn_id, f.observation_id, f.kind, f.at_ms, f.value, f.summary, f.detail"
_LAST_MS = "json_extract(f.detail, '$.last_ms')"


class Detail(Struct, omit_defaults=True, gc=False):
    # The file, folder, command or error message.
    subject: str = ""
    # Which rule of its kind applied.
    rule: str = ""
    # How it ended, where the kind has endings.
    outcome: str = ""
    # When its latest round, error or access ended.
    last_ms: int = 0
    # Observation ids: the first ones and the latest.
    evidence: list[str] = []


class StoredFinding(Struct, gc=False):
    """A row of `findings`."""

    id: str
    session_id: str
    turn_id: str
    observation_id: str
    kind: str
    at_ms: int
    value: float
    summary: str
    detail: Detail


_decode_detail = msgspec.json.Decoder(Detail).decode


def save(store: Store, found: Collection[StoredFinding]) -> None:
    """A finding that did not change keeps its revision. Call it inside a transaction."""
    if not found:
        return
    rows = [
        (*msgspec.structs.astuple(finding)[:-1], msgspec.json.encode(finding.detail).decode(), revision)
        for revision, finding in enumerate(found, store.take_revisions(len(found)))
    ]
    store.db.executemany(
        """INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET value = excluded.value, summary = excluded.summary, detail = excluded.detail, revision = excluded.revision
        WHERE (value, summary, detail) != (excluded.value, excluded.summary, excluded.detail)""",
        rows,
    )


def withdraw(store: Store, ids: Collection[str]) -> None:
    """The row stays, with a value of zero, so that a score that was sent is corrected. Call it inside a transaction."""
    if ids:
        query = (
            "UPDATE findings SET value = 0, summary = 'No longer applies.', detail = '{}', revision = ? WHERE id = ?"
        )
        store.db.executemany(query, enumerate(ids, store.take_revisions(len(ids))))


def standing_ids(store: Store, session_ids: Iterable[str]) -> set[str]:
    return {id for (id,) in _of_sessions(store, "SELECT id FROM findings WHERE {} AND value > 0", session_ids)}


def get(store: Store, finding_id: str) -> StoredFinding | None:
    row = store.db.execute(f"SELECT {_COLUMNS} FROM findings f WHERE id = ? AND value > 0", (finding_id,)).fetchone()
    return None if row is None else _from_row(row)


def latest(
    store: Store, window: Window, session_id: str, kinds: Collection[str], active_since_ms: int, limit: int
) -> list[tuple[StoredFinding, str]]:
    """Each with its project."""
    conditions = [_standing(window)]
    if session_id:
        conditions.append("f.session_id = :session")
    if kinds:
        conditions.append("f.kind IN (SELECT value FROM json_each(:kinds))")
    if active_since_ms:
        conditions.append(f"{_LAST_MS} >= :active")
    query = f"""
        SELECT {_COLUMNS}, s.project FROM findings f CROSS JOIN sessions s ON s.id = f.session_id
        WHERE {" AND ".join(conditions)} ORDER BY f.at_ms DESC, f.id LIMIT :limit"""
    given = parameters(window, session=session_id, kinds=as_json(kinds), active=active_since_ms, limit=limit or -1)
    return [(_from_row(row), row[9]) for row in store.db.execute(query, given)]


def count_by_kind(store: Store, window: Window) -> dict[str, int]:
    query = f"SELECT kind, count(*) FROM findings f WHERE {_standing(window)} GROUP BY 1 ORDER BY 2 DESC, 1"
    return dict(store.db.execute(query, parameters(window)))


def kinds_by_session(store: Store, session_ids: Iterable[str] | None) -> dict[str, dict[str, int]]:
    """None stands for all sessions."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    query = "SELECT session_id, kind, count(*) FROM findings WHERE {} AND value > 0 GROUP BY 1, 2"
    for session_id, kind, count in _of_sessions(store, query, session_ids):
        found[session_id][kind] = count
    return found


def counts_of(store: Store, session_ids: Iterable[str] | None) -> dict[str, tuple[int, int, int, int]]:
    """Prompts, tool calls, failed calls and edits. None stands for all sessions."""
    query = "SELECT session_id, prompts, tool_calls, failed_calls, edits FROM analyses WHERE {}"
    return {row[0]: row[1:] for row in _of_sessions(store, query, session_ids)}


def forget_session(store: Store, session_id: str) -> None:
    """Deletes all that was derived from a session. Call it before its turns and observations go."""
    with store.transaction():
        calls = "SELECT n FROM turns t JOIN observations o ON o.turn_id = t.id WHERE t.session_id = ?"
        for table in ("command_names", "excerpts"):
            store.db.execute(f"DELETE FROM {table} WHERE n IN ({calls})", (session_id,))
        store.db.execute("DELETE FROM findings WHERE session_id = ?", (session_id,))
        store.db.execute("DELETE FROM analyses WHERE session_id = ?", (session_id,))


def _of_sessions(store: Store, query: str, session_ids: Iterable[str] | None) -> Iterable[Any]:
    if session_ids is None:
        return store.db.execute(query.format("1"))
    return store.db.execute(query.format("session_id IN (SELECT value FROM json_each(?))"), (as_json(session_ids),))


def _from_row(row: Sequence[Any]) -> StoredFinding:
    id, session_id, turn_id, observation_id, kind, at_ms, value, summary, detail = row[:9]
    return StoredFinding(id, session_id, turn_id, observation_id, kind, at_ms, value, summary, _decode_detail(detail))


def _standing(window: Window) -> str:
    """A finding belongs to the time at which it began, and to that at which it last grew."""
    began, grew = (inside(window, time, "f.session_id") for time in ("f.at_ms", _LAST_MS))
    return f"f.value > 0 AND ({began} OR {grew})"
