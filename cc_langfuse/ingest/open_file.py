"""A file's record together with its decoded assembly state."""

from __future__ import annotations

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.store.reading import FileRecord
from cc_langfuse.transcripts import layout
from cc_langfuse.transcripts.layout import Location
from cc_langfuse.transcripts.tail import Position
from cc_langfuse.turns.state import FileState, Thread

decode_state = msgspec.msgpack.Decoder(FileState).decode
encode_state = msgspec.msgpack.Encoder().encode


class OpenFile(Struct, gc=False):
    record: FileRecord
    state: FileState
    location: Location
    # The record as it is in the store, if it is there.
    stored: FileRecord | None

    @property
    def is_main(self) -> bool:
        return self.location.role == "main"


def opened(record: FileRecord) -> OpenFile:
    location = layout.locate(record.path)
    state = decode_state(record.state) if record.state else FileState(Thread(location.agent_id))
    return OpenFile(record, state, location, replace(record))


def position_of(record: FileRecord | None) -> Position:
    return Position(record.offset, record.checksum, bool(record.in_long_line)) if record else Position()
