"""Counts of tool calls: by tool, by command, by file and by hour."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from cc_langfuse.store.database import Store
from cc_langfuse.store.window import Window, inside, parameters, utc_offset

_OUTCOMES = "count(*), sum(o.level = 'ERROR'), sum(o.level = 'WARNING'), sum(o.end_ms - o.start_ms)"


class CallStats(Struct, gc=False):
    """The calls of one tool, or those that ran one command."""

    name: str
    calls: int
    failures: int
    # Denied, interrupted or never finished.
    stopped: int
    # Waits for approval included.
    total_ms: int
    failure_rate: float = 0.0

    def __post_init__(self) -> None:
        self.failure_rate = self.failures / self.calls


class FileStats(Struct, gc=False):
    path: str
    # Those that succeeded.
    edits: int
    reads: int
    sessions: int
    # The project and the folder of one session that touched it.
    project: str
    cwd: str


class ToolHour(Struct, gc=False):
    tool: str
    # Of the local day, 0 to 23.
    hour: int
    calls: int


def by_tool(store: Store, window: Window) -> list[CallStats]:
    query = f"""
        SELECT o.tool, {_OUTCOMES} FROM observations o WHERE o.kind = 'tool' AND {inside(window)}
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    return [CallStats(*row) for row in store.db.execute(query, parameters(window))]


def by_command(store: Store, window: Window) -> list[CallStats]:
    query = f"""
        SELECT c.name, {_OUTCOMES} FROM command_names c CROSS JOIN observations o USING (n) WHERE {inside(window)}
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    return [CallStats(*row) for row in store.db.execute(query, parameters(window))]


def by_file(store: Store, window: Window, reads: Iterable[str], edits: Iterable[str], limit: int) -> list[FileStats]:
    query = f"""
        SELECT f.path, f.edits, f.reads, f.sessions, s.project, s.cwd FROM (
            SELECT o.subject AS path, sum(o.tool IN ({_names(edits)})) AS edits,
                sum(o.tool IN ({_names(reads)})) AS reads, count(DISTINCT o.session_id) AS sessions,
                min(o.session_id) AS session_id
            FROM observations o
            WHERE o.kind = 'tool' AND o.tool IN ({_names([*reads, *edits])}) AND o.level = 'DEFAULT'
                AND o.subject != '' AND {inside(window)}
            GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1 LIMIT :limit
        ) f CROSS JOIN sessions s ON s.id = f.session_id ORDER BY 2 DESC, 3 DESC, 1"""
    return [FileStats(*row) for row in store.db.execute(query, parameters(window, limit=limit or -1))]


def by_tool_and_hour(store: Store, window: Window, offsets: Sequence[tuple[int, int]]) -> list[ToolHour]:
    query = f"""
        SELECT o.tool, (o.start_ms + {utc_offset(offsets)}) / 3600000 % 24, count(*) FROM observations o
        WHERE o.kind = 'tool' AND {inside(window)} GROUP BY 1, 2"""
    return [ToolHour(*row) for row in store.db.execute(query, parameters(window))]


def _names(tools: Iterable[str]) -> str:
    return ", ".join(f"'{tool}'" for tool in tools)
