"""Reads and decodes a file's next piece. This needs no write lock, so it is done ahead of the transaction."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from cc_langfuse.model import stable_id
from cc_langfuse.store.reading import FileRecord
from cc_langfuse.transcripts.decoder import Decoded, Decoder
from cc_langfuse.transcripts.layout import locate
from cc_langfuse.transcripts.rows import Prompt, Reply
from cc_langfuse.transcripts.tail import Chunk, Position, read_chunk

_is_plain = re.compile(r"[\w.:@-]{1,150}", re.ASCII).fullmatch


class Piece(Struct, gc=False):
    # Where the file stood when this was read. Another process may have moved it on since.
    start: Position
    chunk: Chunk
    decoded: Decoded
    length: int


def position_of(record: FileRecord | None) -> Position:
    return Position(record.offset, record.checksum, bool(record.in_long_line)) if record else Position()


def read_piece(decoder: Decoder, path: str, start: Position) -> Piece:
    return decode_piece(decoder, read_chunk(path, start), start, main=locate(path).role == "main")


def read_pieces(decoder: Decoder, path: str, start: Position) -> Iterator[Piece]:
    while True:
        piece = read_piece(decoder, path, start)
        yield piece
        if piece.chunk.at_end:
            return
        start = piece.chunk.position


def decode_piece(decoder: Decoder, chunk: Chunk, start: Position, *, main: bool) -> Piece:
    decoded, length = decoder.decode(chunk.data, main=main), len(chunk.data)
    chunk.data = b""
    decoded.damaged_lines += chunk.skipped_line
    return Piece(start, chunk, decoded, length)


def session_named_in(decoded: Decoded) -> str:
    """Empty if no row names one. Ids go into URLs and headers, so an odd one is replaced by its hash."""
    name = decoded.reply_session or next(filter(None, decoded.sessions), "")
    return _plain(name) if name else ""


def identify(decoder: Decoder, path: str, *, wait_for_reply: bool) -> str:
    """The session that a file belongs to; empty while nothing in it tells."""
    location = locate(path)
    if location.session_id:
        return location.session_id
    for piece in read_pieces(decoder, path, Position()):
        decoded = piece.decoded
        # The first row of an agent file that lies flat can name another session than its own.
        unsure = wait_for_reply and location.role == "agent" and not location.base and not decoded.reply_session
        if not unsure:
            if named := session_named_in(decoded):
                return named
            if any(isinstance(row, Prompt | Reply) for row in decoded.rows):
                return _plain(re.split(r"[/\\]", location.base or path)[-1])
    return ""


def is_something_else(decoder: Decoder, path: str) -> bool:
    """Whether the file has lines, and none of them is a row that we know."""
    odd_lines = 0
    for piece in read_pieces(decoder, path, Position()):
        if piece.decoded.known_rows:
            return False
        odd_lines += piece.decoded.damaged_lines + len(piece.decoded.unknown_types)
    return odd_lines > 0


def _plain(name: str) -> str:
    return name if _is_plain(name) else stable_id(ascii(name), 32)
