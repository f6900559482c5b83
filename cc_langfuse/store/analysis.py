"""What is still to be analysed, and the progress of the analysis."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import starmap

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.model import API_ERROR, RESPONSE, Kind, Level
from cc_langfuse.store.database import Store

_RULES, _CURSOR = "analysis_rules", "analysis_cursor"
_LONG_SESSION = 1000
_EXCERPT = """coalesce((
    SELECT CASE WHEN o.tool != 'Grep' THEN nullif(substr(output, -600), '')
        WHEN json_valid(input) THEN CAST(json_extract(input, '$.path') AS TEXT) END
    FROM payloads WHERE n = o.n), (SELECT text FROM excerpts WHERE n = o.n), '')"""


class Progress(Struct, gc=False):
    """A session with its row of `analyses`, which is all zeros before its first analysis."""

    session_id: str
    cwd: str
    start_ms: int
    session_revision: int
    revision: int
    prompts: int
    tool_calls: int
    failed_calls: int
    edits: int
    state: bytes


class Step(Struct, gc=False):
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
    # The end of the output of a command that succeeded, or the path that a search was given.
    excerpt: str = ""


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
        SELECT s.id, s.cwd, s.start_ms, s.revision, ifnull(a.revision, 0), ifnull(prompts, 0), ifnull(tool_calls, 0),
            ifnull(failed_calls, 0), ifnull(edits, 0), ifnull(state, x'')
        FROM sessions s LEFT JOIN analyses a ON a.session_id = s.id
        WHERE s.revision > ? AND s.revision > ifnull(a.revision, -1) ORDER BY s.revision LIMIT ?"""
    return list(starmap(Progress, store.db.execute(query, (cursor, limit))))


def new_steps(store: Store, progress: Progress, up_to: int) -> Iterator[Step]:
    """What became final since the last analysis, and what is still open, in the order in which they ended."""
    first = "o.ready > :after" if progress.revision else "1"
    select = f"""
        SELECT o.n, o.id, t.id, t.agent_id, o.kind, o.start_ms, o.end_ms, o.ready BETWEEN 1 AND :up_to, o.level, o.tool,
            CASE o.kind WHEN 'tool' THEN o.subject WHEN 'event' THEN o.status ELSE '' END,
            CASE WHEN o.level = 'DEFAULT' AND o.tool IN ('Bash', 'PowerShell', 'Grep') THEN {_EXCERPT} ELSE '' END
        {_in_changed_turns(progress)} AND CASE o.kind
            WHEN 'generation' THEN o.name GLOB '{RESPONSE}*' WHEN 'event' THEN o.name = '{API_ERROR}'
            ELSE o.kind IN ('tool', 'prompt') END"""
    still_open = f"UNION ALL {select} AND o.ready = 0" if progress.revision else ""
    given = {"session": progress.session_id, "after": progress.revision, "up_to": up_to}
    return starmap(Step, store.db.execute(f"{select} AND {first} {still_open} ORDER BY 7, 6, 1", given))


def has_late_result(store: Store, progress: Progress) -> bool:
    """Whether a tool call that was counted as unfinished has got its result since."""
    query = f"""
        SELECT 1 {_in_changed_turns(progress)}
        AND t.closed AND o.ready BETWEEN 1 AND :after AND o.revision > :after AND o.kind = 'tool' LIMIT 1"""
    return store.db.execute(query, {"session": progress.session_id, "after": progress.revision}).fetchone() is not None


def start_session_over(store: Store, progress: Progress) -> Progress:
    store.db.execute("DELETE FROM analyses WHERE session_id = ?", (progress.session_id,))
    return replace(progress, revision=0, prompts=0, tool_calls=0, failed_calls=0, edits=0, state=b"")


def save(store: Store, done: Iterable[Progress], names: Iterable[tuple[int, str]], up_to: int, cursor: int) -> None:
    """Call it inside a transaction."""
    rows = ((p.session_id, up_to, p.prompts, p.tool_calls, p.failed_calls, p.edits, p.state) for p in done)
    store.db.executemany("REPLACE INTO analyses VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    store.db.executemany("INSERT OR IGNORE INTO command_names VALUES (?, ?)", names)
    store.put(_CURSOR, cursor)


def keep_excerpts(store: Store, excerpts: Iterable[tuple[int, str]]) -> None:
    store.db.executemany("REPLACE INTO excerpts VALUES (?, ?)", excerpts)


def untouched(store: Store, sessions: Iterable[Progress]) -> set[str]:
    """The sessions that no other process has analysed or forgotten since they were read."""
    query = "SELECT ifnull(a.revision, 0) FROM sessions s LEFT JOIN analyses a ON a.session_id = s.id WHERE s.id = ?"
    return {p.session_id for p in sessions if store.db.execute(query, (p.session_id,)).fetchone() == (p.revision,)}


def _in_changed_turns(progress: Progress) -> str:
    # A long session has far more turns than the whole store has had since its last analysis; a short one has fewer.
    index = "turns_by_revision" if progress.prompts + progress.tool_calls > _LONG_SESSION else "turns_by_session"
    return f"""
        FROM turns t INDEXED BY {index} CROSS JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id = :session AND t.revision > :after"""
