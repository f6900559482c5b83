"""The log file: private to the user, and rotated."""

from __future__ import annotations

import logging
import os
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOG_BYTES = 5_000_000
OLD_LOGS = 3


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", errors="backslashreplace", opener=_open_private)

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        # The inherited one formats each record twice and asks the file system about the path.
        return self.stream is not None and self.stream.tell() >= self.maxBytes


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def log_file(path: Path) -> logging.Handler:
    handler = _PrivateLog(path, maxBytes=LOG_BYTES, backupCount=OLD_LOGS)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    return handler
