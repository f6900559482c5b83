"""Reads whole lines from a pipe, as `tail.py` does from a file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from cc_langfuse.transcripts.lines import SPREAD_DOCUMENT, as_lines
from cc_langfuse.transcripts.tail import CHUNK_BYTES, MAX_LINE_BYTES


def piped_lines(pipe: BinaryIO) -> Iterator[bytes | None]:
    """None stands for a line that was past the limit."""
    first = True
    while line := pipe.readline(MAX_LINE_BYTES + 1):
        if first and line.strip(b"\xef\xbb\xbf \r\n") in (b"[", b"{"):
            line += pipe.read(MAX_LINE_BYTES)
            line = as_lines(line) if SPREAD_DOCUMENT.match(line) else line
        first = False
        if len(line) <= MAX_LINE_BYTES:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = pipe.readline(CHUNK_BYTES)
        yield None
