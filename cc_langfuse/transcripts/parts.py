"""A background agent's rows can lie in several files.

After `/clear` or a move to a worktree it writes on in a new file of the same name, and after `/branch` in a copy.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable

from cc_langfuse.transcripts.layout import agent_meta, first_time, locate

# Such a row is a request, or follows one that is not in the file.
_is_midway = re.compile(rb'.{0,200}?("parentUuid": ?"|"type": ?"api-request)').match
_session_named = re.compile(rb'"sessionId": ?"([\w-]{1,150})"').search
# A first row can be a large result, and its time comes last.
FIRST_ROW_BYTES = 8 << 20
# Damaged files could name each other in a circle.
MOST_STEPS = 20


class Parts:
    def __init__(self, is_watched: Callable[[str], bool]) -> None:
        self._is_watched = is_watched

    def origin(self, path: str) -> str:
        """The file whose folder names the session that this one belongs to. Empty while its first row is not whole."""
        location = locate(path)
        if location.role != "agent" or not location.session_id:
            return path
        row = _first_row(path)
        if len(row) < FIRST_ROW_BYTES and not row.endswith((b"\n", b"}")):
            return ""
        for _ in range(MOST_STEPS):
            if not (found := self._copied_from(path, row) or self._before(path, row) or _parent(path)):
                break
            path, row = found, _first_row(found)
        return path

    def before(self, path: str) -> str:
        """The file whose rows this one goes on from, if any."""
        return self._before(path, _first_row(path))

    def _before(self, path: str, row: bytes) -> str:
        if not _is_midway(row) or not (location := locate(path)).session_id:
            return ""
        project, below = os.path.dirname(location.base), glob.escape(path.removeprefix(location.base))
        others = [
            *filter(self._is_watched, glob.glob(os.path.join(glob.escape(project), f"*{below}"))),
            *glob.glob(os.path.join(glob.escape(os.path.dirname(project)), "*", f"{location.session_id}{below}")),
        ]
        times = {other: first_time(other, FIRST_ROW_BYTES) for other in others}
        # A file that has no time yet is the newest.
        began = times.pop(path, b"") or b"9"
        return max(((time, other) for other, time in times.items() if b"" < time < began), default=(b"", ""))[1]

    def _copied_from(self, path: str, row: bytes) -> str:
        location, named = locate(path), _session_named(row)
        if named is None or named[1].decode() == location.session_id:
            return ""
        original = os.path.join(os.path.dirname(location.base), named[1].decode()) + path.removeprefix(location.base)
        return original if self._is_watched(original) and _first_row(original) == row else ""


def _parent(path: str) -> str:
    parent_id = agent_meta(path).parent_id
    if not parent_id or os.sep in parent_id:
        return ""
    parent = os.path.join(os.path.dirname(path), f"agent-{parent_id}.jsonl")
    return parent if os.path.exists(parent) else ""


def _first_row(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.readline(FIRST_ROW_BYTES)
    except OSError:
        return b"\n"
