"""How far each transcript has been read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import astuple

from cc_langfuse.store.database import Store
from cc_langfuse.store.records import as_json


class FileRecord(Struct, gc=False):
    """A row of `files`."""

    path: str
    session_id: str
    role: str
    offset: int = 0
    checksum: int = 0
    in_long_line: int = 0
    # Both as they were when the file was last read to its end.
    size: int = -1
    mtime_ns: int = 0
    damaged_lines: int = 0
    unknown_rows: int = 0
    unsettled: int = 0
    state: bytes = b""


_COLUMNS = ", ".join(FileRecord.__struct_fields__)


def known_files(store: Store) -> Iterator[tuple[str, str, int, int, int]]:
    """Each file's path, session, size, modification time, and whether it is unsettled."""
    return store.db.execute("SELECT path, session_id, size, mtime_ns, unsettled FROM files")


def get_file(store: Store, path: str) -> FileRecord | None:
    row = store.db.execute(f"SELECT {_COLUMNS} FROM files WHERE path = ?", (path,)).fetchone()
    return None if row is None else FileRecord(*row)


def main_files(store: Store, session_id: str) -> list[FileRecord]:
    query = f"SELECT {_COLUMNS} FROM files WHERE session_id = ? AND role IN ('main', 'stream')"
    return [FileRecord(*row) for row in store.db.execute(query, (session_id,))]


def unsettled_companions(store: Store, session_id: str) -> list[FileRecord]:
    """The session's other files that still hold something open."""
    query = f"SELECT {_COLUMNS} FROM files WHERE session_id = ? AND role IN ('agent', 'side') AND unsettled = 1"
    return [FileRecord(*row) for row in store.db.execute(query, (session_id,))]


def stamps_of(store: Store, session_id: str) -> dict[str, tuple[int, int]]:
    query = "SELECT path, size, mtime_ns FROM files WHERE session_id = ?"
    return {path: (size, mtime_ns) for path, size, mtime_ns in store.db.execute(query, (session_id,))}


def save_files(store: Store, records: Iterable[FileRecord]) -> None:
    places = ", ".join("?" * len(FileRecord.__struct_fields__))
    store.db.executemany(f"REPLACE INTO files ({_COLUMNS}) VALUES ({places})", map(astuple, records))


def is_forgotten(store: Store, session_id: str) -> bool:
    return store.db.execute("SELECT 1 FROM forgotten WHERE session_id = ?", (session_id,)).fetchone() is not None


def count_open_turns(store: Store, session_ids: Iterable[str]) -> int:
    query = """
        SELECT count(*) FROM turns
        WHERE session_id IN (SELECT value FROM json_each(?)) AND (NOT closed OR root_id = '')"""
    return int(store.db.execute(query, (as_json(session_ids),)).fetchone()[0])
