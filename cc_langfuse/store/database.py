"""Opens the store, migrates it, and gives transactions and revisions."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from cc_langfuse.errors import UserError
from cc_langfuse.model import now_ms

SCHEMA_VERSION = 1
SCHEMA_FOLDER = Path(__file__).with_name("schema")
BUSY_TIMEOUT_S = 30
HURRIED_TIMEOUT_S = 0.5
MOST_LOG_PAGES = 8000

StoreError = sqlite3.DatabaseError


class Store:
    """One connection, for one thread. Other threads and processes open their own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The latest revision, once a transaction has taken one. It is written with the commit.
        self._revision: int | None = None
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its side files the mode of this one. Closing a file that it has open would drop its locks.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        self.db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        try:
            self._prepare()
        except BaseException:
            self.db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self, in_a_hurry: Callable[[], bool] = bool) -> Iterator[None]:
        """Holds the one write lock until the block ends. Inside another transaction it joins that one."""
        if self.db.in_transaction:
            yield
            return
        self._lock(in_a_hurry)
        try:
            yield
            if self._revision is not None:
                self.put("revision", self._revision)
            self.db.execute("COMMIT")
        except BaseException:
            self.db.rollback()
            raise
        finally:
            self._revision = None

    def _lock(self, in_a_hurry: Callable[[], bool]) -> None:
        """Asks every millisecond. SQLite's own wait sleeps up to 100 ms, and misses a busy writer's gaps."""
        began = time.monotonic()
        self.db.execute("PRAGMA busy_timeout = 1")
        try:
            while not self.db.in_transaction:
                try:
                    self.db.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    patience_s = HURRIED_TIMEOUT_S if in_a_hurry() else BUSY_TIMEOUT_S
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() - began > patience_s:
                        raise
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_S * 1000}")

    def shrink_cache(self) -> None:
        """For a connection that reads most pages only once."""
        self.db.execute("PRAGMA cache_size = -1000")

    def leave_checkpoints_to_others(self) -> None:
        """For a bulk writer: another connection's commits then move the log into the file, on another core."""
        self.db.execute(f"PRAGMA wal_autocheckpoint = {MOST_LOG_PAGES}")

    def get(self, key: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return default if row is None else row[0]

    def put(self, key: str, value: str | float | bytes) -> None:
        self.db.execute("REPLACE INTO meta VALUES (?, ?)", (key, value))

    @property
    def revision(self) -> int:
        """The latest revision. It moves with every change that a view could show."""
        return int(self.get("revision")) if self._revision is None else self._revision

    @property
    def created_ms(self) -> int:
        return int(self.get("created_ms"))

    def take_revisions(self, count: int = 1) -> int:
        """Reserves `count` revisions and gives the first. Call it inside a transaction."""
        first = self.revision + 1
        self._revision = first + count - 1
        return first

    def _prepare(self) -> None:
        self.db.execute("PRAGMA page_size = 16384")
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.db.execute("PRAGMA journal_size_limit = 16777216")
        self.db.execute("PRAGMA cache_size = -3000")
        if self._version() != SCHEMA_VERSION:
            with self.transaction():
                self._migrate(self._version())

    def _version(self) -> int:
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self, found: int) -> None:
        """Runs `schema/<version>_*.sql` for each later version. They commit together with the new number."""
        if found > SCHEMA_VERSION:
            raise UserError(
                f"{self.path} has store format {found}, and this cc-langfuse reads up to {SCHEMA_VERSION}. "
                "Upgrade cc-langfuse, or name another folder with --state-dir."
            )
        for version in range(found + 1, SCHEMA_VERSION + 1):
            for script in sorted(SCHEMA_FOLDER.glob(f"{version}_*.sql")):
                for statement in _statements(script.read_text(encoding="utf-8")):
                    self.db.execute(statement)
        self.db.execute("INSERT OR IGNORE INTO meta VALUES ('revision', 0), ('created_ms', ?)", (now_ms(),))
        self.db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit the migration's transaction.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def is_corrupt(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def corruption_mark(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged")


def note_corrupt(path: Path) -> None:
    """The watcher may never touch the damaged page itself. This has its next start replace the store."""
    with suppress(OSError):
        corruption_mark(path).touch(0o600)


def explain(error: StoreError, path: Path) -> str:
    """What went wrong with the store, and what to do."""
    if is_corrupt(error):
        return f"The store {path} is corrupt ({error}). Start or restart the watcher: it keeps the file and rebuilds."
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"Cannot write {path} ({error}); the disk may be full. Free some space: nothing was lost."
    return f"Cannot use the store {path} ({error}). Check that its folder is yours and can be written."
