"""What `status` and `doctor` ask of the store."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from cc_langfuse.store.database import Store


class SessionProgress(Struct, gc=False):
    id: str
    project: str
    activity: str
    changed_ms: int
    # The main transcript, and the bytes of it that were read. Empty and 0 for a session that was merged in.
    transcript: str
    offset: int
    # Over all its files.
    skipped_lines: int
    unknown_rows: int
    # Turns that the destination has accepted whole.
    turn_count: int = 0


def session_progress(store: Store, limit: int = 0) -> list[SessionProgress]:
    """The latest changed first. A limit of 0 gives all."""
    # Beside one max(), SQLite gives the other columns of the row that has it: the latest main file.
    query = """
        SELECT s.id, project, activity, changed_ms, ifnull(path, ''), ifnull(offset, 0), ifnull(sum(damaged_lines), 0),
            ifnull(sum(unknown_rows), 0), max(mtime_ns / 4 + ((role = 'main') << 62) + ((role = 'stream') << 61))
        FROM (SELECT id, project, activity, changed_ms FROM sessions ORDER BY changed_ms DESC, id LIMIT ?) s
        LEFT JOIN files f ON f.session_id = s.id GROUP BY s.id ORDER BY changed_ms DESC, s.id"""
    return [SessionProgress(*row[:8]) for row in store.db.execute(query, (limit or -1,))]


def counts(store: Store) -> tuple[int, int, int]:
    """Of sessions, damaged lines and unknown rows."""
    query = "SELECT (SELECT count(*) FROM sessions), total(damaged_lines), total(unknown_rows) FROM files"
    sessions, damaged, unknown = map(int, store.db.execute(query).fetchone())
    return sessions, damaged, unknown


def size_on_disk(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists())


def first_damage(store: Store) -> str:
    """Reads every page. Empty if all is well."""
    found: str = store.db.execute("PRAGMA quick_check(1)").fetchone()[0]
    return "" if found == "ok" else found.splitlines()[-1]


def unpriced_models(store: Store) -> dict[str, int]:
    """The number of calls of each."""
    query = "SELECT model, count(*) FROM observations WHERE input_tokens IS NOT NULL AND cost IS NULL GROUP BY 1"
    return dict(store.db.execute(query))


def note_watched_paths(store: Store, paths: Iterable[str]) -> None:
    """For `status`: a service may watch other folders than the shell that asks would."""
    store.put("watched_paths", b"\0".join(map(os.fsencode, paths)))


def watched_paths(store: Store) -> tuple[Path, ...]:
    return tuple(Path(os.fsdecode(path)) for path in store.get("watched_paths", b"").split(b"\0") if path)
