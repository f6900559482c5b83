"""One watcher per state folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cc_langfuse.errors import UserError
from cc_langfuse.settings import Settings

# A watcher that was just killed may take a moment to let go.
PATIENCE_S = 1.0
# A process's start is known only roughly, by a clock that may have been set since.
START_SLACK_S = 5.0


@contextmanager
def instance_lock(settings: Settings) -> Iterator[None]:
    from filelock import FileLock, Timeout

    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(settings.lock_path, mode=0o600, preserve_lock_file=True, on_acquired=_write_pid)
    try:
        lock.acquire(timeout=PATIENCE_S)
    except Timeout:
        raise UserError(
            f"Another claude_langfuse_watcher is already running (PID {_written_pid(settings) or 'unknown'}) "
            f"on {settings.state_dir}. Stop it first, or give this one its own folder with --state-dir."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            os.truncate(settings.lock_path, 0)
        lock.release()


def running_pid(settings: Settings) -> int | None:
    """The watcher's PID, if one runs. Trying the lock instead could turn a starting watcher away."""
    pid = _written_pid(settings)
    if pid is None:
        return None
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # A killed watcher leaves its PID behind, and another process may have it by now.
        if process.create_time() <= settings.lock_path.stat().st_mtime + START_SLACK_S:
            return pid
        return pid if any(file.path == str(settings.lock_path) for file in process.open_files()) else None
    except (psutil.Error, OSError):
        return None


def _write_pid(descriptor: int) -> None:
    os.ftruncate(descriptor, 0)
    os.write(descriptor, f"{os.getpid()}\n".encode())


def _written_pid(settings: Settings) -> int | None:
    try:
        return int(settings.lock_path.read_bytes())
    except (OSError, ValueError):
        return None
