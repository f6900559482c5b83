"""Findings, and how far each session has been analysed for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.model import Kind, Level, Outcome
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Window, inside, parameters
from cc_langfuse.store.sessions import as_json

_COLUMNS = "f.id, f.session_id, f.turn_id, f.observation_id, f.kind, f.at_ms, f.value, f.summary, f.detail"
_LAST_MS = "json_extract(f.detail, '$.last_ms')"
_RULES, _CURSOR = "analysis_rules", "analysis_cursor"
_LONG_SESSION = 1000
_SEARCHED_PATH = """coalesce(
    (SELECT CAST(json_extract(input, '$.path') AS TEXT) FROM payloads WHERE n = o.n AND json_valid(input)),
    (SELECT text FROM excerpts WHERE n = o.n), '')"""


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


def forget_analysis(store: Store, session_id: str) -> None:
    """The session is analysed again from its start. Call it before its turns and observations go."""
    calls = "SELECT n FROM turns t JOIN observations o ON o.turn_id = t.id WHERE t.session_id = ?"
    for table in ("command_names", "excerpts"):
        store.db.execute(f"DELETE FROM {table} WHERE n IN ({calls})", (session_id,))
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


class Progress(Struct, gc=False):
    """A session with its row of `analyses`, which is all zeros before its first analysis."""

    session_id: str
    cwd: str
    root: str
    start_ms: int
    session_revision: int
    revision: int
    prompts: int
    tool_calls: int
    failed_calls: int
    edits: int
    state: bytes


class Outline(Struct, gc=False):
    """As much of a prompt, response, tool call or API error as the analysis needs."""

    n: int
    id: str
    turn_id: str
    agent_id: str
    kind: Kind
    start_ms: int
    end_ms: int
    # 0 or 1, as SQLite gives it.
    final: int
    level: Level
    tool: str
    # A tool's subject, or an error's message.
    text: str
    outcome: Outcome
    command_id: str
    # The path that a search was given.
    searched_path: str


def position(store: Store) -> tuple[str, int]:
    """The rules in use, and the session revision up to which nothing is left to do."""
    return store.get(_RULES, ""), store.get(_CURSOR, -1)


def start_over(store: Store, rules: str) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM analyses")
        store.put(_RULES, rules)
        store.put(_CURSOR, -1)


def pending(store: Store, cursor: int, limit: int) -> list[Progress]:
    query = """
        SELECT s.id, s.cwd, s.root, s.start_ms, s.revision, ifnull(a.revision, 0), ifnull(prompts, 0),
            ifnull(tool_calls, 0), ifnull(failed_calls, 0), ifnull(edits, 0), ifnull(state, x'')
        FROM sessions s LEFT JOIN analyses a ON a.session_id = s.id
        WHERE s.revision > ? AND s.revision > max(ifnull(a.revision, -1), ifnull(a.failed_at, -1))
        ORDER BY s.revision LIMIT ?"""
    return list(starmap(Progress, store.db.execute(query, (cursor, limit))))


def new_outlines(store: Store, progress: Progress, up_to: int) -> Iterator[Outline]:
    """What became final since the last analysis, and what is still open, in the order in which they ended."""
    first = "o.ready > :after" if progress.revision else "1"
    select = f"""
        SELECT o.n, o.id, t.id, t.agent_id, o.kind, o.start_ms, o.end_ms, o.ready BETWEEN 1 AND :up_to, o.level, o.tool,
            CASE o.kind WHEN 'tool' THEN o.subject WHEN 'event' THEN o.status ELSE '' END,
            o.outcome, o.command_id, iif(o.tool = 'Grep' AND o.outcome = 'succeeded', {_SEARCHED_PATH}, '')
        {_in_changed_turns(progress)}
        AND (o.kind IN ('tool', 'prompt') OR o.subtype IN ('response', 'other_model', 'api_error'))"""
    still_open = f"UNION ALL {select} AND o.ready = 0" if progress.revision else ""
    given = {"session": progress.session_id, "after": progress.revision, "up_to": up_to}
    return starmap(Outline, store.db.execute(f"{select} AND {first} {still_open} ORDER BY 7, 6, 1", given))


def has_late_result(store: Store, progress: Progress) -> bool:
    """Whether a tool call that was counted as unfinished has got its result since."""
    query = f"""
        SELECT 1 {_in_changed_turns(progress)}
        AND t.closed AND o.ready BETWEEN 1 AND :after AND o.revision > :after AND o.kind = 'tool' LIMIT 1"""
    return store.db.execute(query, {"session": progress.session_id, "after": progress.revision}).fetchone() is not None


def start_session_over(store: Store, progress: Progress) -> Progress:
    store.db.execute("DELETE FROM analyses WHERE session_id = ?", (progress.session_id,))
    return replace(progress, revision=0, prompts=0, tool_calls=0, failed_calls=0, edits=0, state=b"")


def save_progress(
    store: Store, done: Iterable[Progress], names: Iterable[tuple[int, str]], up_to: int, cursor: int
) -> None:
    """Call it inside a transaction."""
    rows = ((p.session_id, up_to, p.prompts, p.tool_calls, p.failed_calls, p.edits, p.state) for p in done)
    store.db.executemany("REPLACE INTO analyses VALUES (?, ?, ?, ?, ?, ?, ?, 0)", rows)
    store.db.executemany("INSERT OR IGNORE INTO command_names VALUES (?, ?)", names)
    store.put(_CURSOR, cursor)


def pass_over(store: Store, session_id: str, up_to: int) -> None:
    """Notes that the analysis failed, so that it is not tried again on the same rows."""
    store.db.execute(
        "INSERT OR IGNORE INTO analyses SELECT id, 0, 0, 0, 0, 0, x'', 0 FROM sessions WHERE id = ?", (session_id,)
    )
    store.db.execute("UPDATE analyses SET failed_at = ? WHERE session_id = ?", (up_to, session_id))


def is_up_to_date(store: Store) -> bool:
    return not pending(store, position(store)[1], 1)


def keep_excerpts(store: Store, excerpts: Iterable[tuple[int, str]]) -> None:
    store.db.executemany("REPLACE INTO excerpts VALUES (?, ?)", excerpts)


def _in_changed_turns(progress: Progress) -> str:
    # A long session has far more turns than the whole store has had since its last analysis; a short one has fewer.
    index = "turns_by_revision" if progress.prompts + progress.tool_calls > _LONG_SESSION else "turns_by_session"
    return f"""
        FROM turns t INDEXED BY {index} CROSS JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id = :session AND t.revision > :after"""
