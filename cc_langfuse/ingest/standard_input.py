"""Records what `claude -p` prints into our standard input."""

from __future__ import annotations

import time

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.ingest.sources import transcript_of
from cc_langfuse.transcripts.chunks import decode_chunk, session_named_in
from cc_langfuse.transcripts.rows import Environment
from cc_langfuse.transcripts.tail import Lines, Position


class StandardInput:
    """Where the run also writes a transcript, that is followed instead: it has the prompts and the true usage."""

    def __init__(self, reader: Reader, path: str) -> None:
        self._reader, self._path = reader, path
        self._position = Position()
        self._opening: list[Environment] = []
        self._follows_transcript = False
        self.session_id = ""

    def feed(self, lines: list[bytes | None]) -> None:
        if self._follows_transcript:
            return
        data = b"".join(filter(None, lines))
        start, end = self._position, Position(self._position.offset + len(data))
        read = Lines(data, end, False, None in lines, True, end.offset, time.time_ns())
        chunk = decode_chunk(self._reader.context.decoder, read, start, main=True)
        decoded = chunk.decoded
        if not self.session_id:
            # Until the model has answered, the transcript may not exist yet.
            if all(isinstance(row, Environment) for row in decoded.rows) or not session_named_in(decoded):
                self._opening = [row for row in (*self._opening, *decoded.rows) if isinstance(row, Environment)][-1:]
                self._reader.tally.damaged_lines += decoded.damaged_lines
                return
            self.session_id = session_named_in(decoded)
            decoded.rows[:0] = self._opening
            if decoded.from_stream and (transcript := self._find_transcript()):
                self._follows_transcript, decoded.rows = True, []
                self._reader.sources.named.append(transcript)
        self._reader.take_chunk(self.session_id, self._path, chunk)
        self._position = end

    def _find_transcript(self) -> str | None:
        settings = self._reader.context.settings
        folders = (*settings.watch_dirs, settings.claude_dir / "projects")
        return next(filter(None, (transcript_of(self.session_id, str(folder)) for folder in folders)), None)
