"""Reads another store without changing it, and as much of it as can be read if it is corrupt."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cc_langfuse.errors import UserError
from cc_langfuse.model import Launch, Observation, Session, Turn
from cc_langfuse.store import records
from cc_langfuse.store.database import SCHEMA_VERSION, StoreError, is_corrupt

# Reading goes on after a damaged stretch of up to about a million rows.
MOST_FAILURES_IN_A_ROW = 20_000
ZEROS = "\0" * 2
LAUNCH_COLUMNS = ", ".join(Launch.__struct_fields__)

Row = tuple[Any, ...]


class Entry(Struct, omit_defaults=True, gc=False):
    """One record of a session, on its way between stores. Sessions come first, then turns, then the rest."""

    session_id: str
    session: Session | None = None
    turn: Turn | None = None
    launch: Launch | None = None
    observation: Observation | None = None


class OtherStore:
    def __init__(self, path: Path) -> None:
        # Whether any row could not be read.
        self.damaged = False
        path = path.resolve()
        # Without a log nobody is writing, and `immutable` keeps SQLite from making side files.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        self._db = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
        try:
            self._check(path)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def _check(self, path: Path) -> None:
        try:
            # Lets SQLite read a file that was cut short.
            self._db.execute("PRAGMA writable_schema = ON")
            self._db.execute("BEGIN")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            self._tables = dict(self._db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'"))
        except StoreError as error:
            fix = "Copy it again" if is_corrupt(error) else "Copy it, with its -wal file, to a folder of yours"
            raise UserError(f"Nothing of {path} can be read ({error}). {fix}.") from None
        if not {"sessions", "observations", "payloads"} <= self._tables.keys():
            raise UserError(f"{path} is not a cc-langfuse store. Name a langfuse_watcher.db or an archive.")
        if version != SCHEMA_VERSION:
            raise UserError(
                f"{path} has store format {version}, and this cc-langfuse has {SCHEMA_VERSION}. "
                "Run the same version of cc-langfuse on both machines."
            )

    def entries(self) -> Iterator[Entry]:
        readers: list[tuple[str, str, Callable[[Row], Entry]]] = [
            ("sessions s", f"s.id, {records.SESSION_COLUMNS}", lambda r: Entry(r[0], records.session_from(r[1:]))),
            ("turns t", f"t.session_id, {records.TURN_COLUMNS}", lambda r: Entry(r[0], turn=records.turn_from(r[1:]))),
            ("launches", f"session_id, {LAUNCH_COLUMNS}", lambda r: Entry(r[0], launch=Launch(*r[1:]))),
            ("observations o", f"o.session_id, o.n, {records.OUTLINE_COLUMNS}", self._observation),
        ]
        for table, columns, entry_from in readers:
            for row in self._scan(table, columns):
                try:
                    # Damage inside a row can leave values of any type.
                    yield msgspec.convert(msgspec.to_builtins(entry_from(row)), Entry, strict=False)
                except (ValueError, TypeError, AttributeError):
                    self.damaged = True

    def rows(self, table: str) -> Iterator[Row]:
        if "WITHOUT ROWID" not in self._tables.get(table, ""):
            yield from self._scan(table, "*")
            return
        try:
            yield from filter(self._is_whole, self._db.execute(f"SELECT * FROM {table}"))
        except StoreError:
            self.damaged = True

    def _observation(self, row: Row) -> Entry:
        try:
            query = f"SELECT {records.PAYLOAD_COLUMNS} FROM payloads p WHERE n = ?"
            payload = self._db.execute(query, (row[1],)).fetchone()
        except StoreError:
            payload = None
        if payload is None or not self._is_whole(payload):
            self.damaged, payload = True, ()
        return Entry(row[0], observation=records.observation_from(row[2:] + payload))

    def _is_whole(self, row: Row) -> bool:
        """SQLite reads a zeroed block as text. In a sound file, zeros are what a tool printed."""
        if any(isinstance(value, str) and ZEROS in value for value in row) and not self._is_sound:
            self.damaged = True
            return False
        return True

    @cached_property
    def _is_sound(self) -> bool:
        try:
            return bool(self._db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
        except StoreError:
            return False

    def _scan(self, table: str, columns: str) -> Iterator[Row]:
        """In the order of the rows, which needs no index. Past damage it feels its way forward, row by row."""
        query = f"SELECT rowid, {columns} FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
        position, failures = 0, 0
        while failures < MOST_FAILURES_IN_A_ROW:
            start = position
            try:
                for row in self._db.execute(query, (position, 1 if failures else -1)):
                    position = max(position, row[0]) + 1
                    if self._is_whole(row):
                        yield row[1:]
            except StoreError:
                self.damaged = True
                # The row before the damage is lost with it, unless it is asked for alone.
                position += failures and 1 + failures // 200
                failures += 1
                continue
            if not failures or position == start:
                return
            failures = 0
