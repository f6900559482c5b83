"""Runs of Claude Code, as the hook saw them."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import astuple

from cc_langfuse.model import NEVER
from cc_langfuse.store.database import Store


class Run(Struct, gc=False):
    session_id: str
    start_ms: int
    # Zero until the session ends.
    end_ms: int = 0
    task_id: str = ""
    transcript: str = ""
    last_event: str = ""
    last_event_ms: int = 0
    # The tool that is running, if any.
    tool: str = ""


_COLUMNS = ", ".join(Run.__struct_fields__)


def run_at(store: Store, session_id: str, at_ms: int = NEVER) -> Run | None:
    query = f"SELECT {_COLUMNS} FROM runs WHERE session_id = ? AND start_ms <= ? ORDER BY start_ms DESC LIMIT 1"
    row = store.db.execute(query, (session_id, at_ms)).fetchone()
    return None if row is None else Run(*row)


def recent_runs(store: Store, limit: int = 1000) -> list[Run]:
    """The latest first."""
    query = f"SELECT {_COLUMNS} FROM runs ORDER BY last_event_ms DESC LIMIT ?"
    return [Run(*row) for row in store.db.execute(query, (limit,))]


def save_run(store: Store, run: Run) -> None:
    store.db.execute(f"REPLACE INTO runs ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(run))
