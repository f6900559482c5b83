"""Answers assembly's questions about what lies beyond the file that is being read."""

from __future__ import annotations

from cc_langfuse.ingest.context import Context
from cc_langfuse.ingest.open_file import OpenFile
from cc_langfuse.model import Turn
from cc_langfuse.store import reading, sessions
from cc_langfuse.transcripts import layout


class StoredHistory:
    def __init__(self, context: Context, session_id: str, *, has_stream: bool) -> None:
        """`has_stream` is whether the session has rows from the printed output of a run."""
        self._context, self._store, self._has_stream = context, context.store, has_stream
        self._followed = {session_id: False}
        self.session_id = session_id
        self.reading: OpenFile | None = None
        self.fallback_ms = 0

    def turn(self, turn_id: str) -> Turn | None:
        return sessions.get_turn(self._store, turn_id)

    def last_number(self, agent_id: str) -> int:
        return reading.last_turn_number(self._store, self.session_id, agent_id)

    def is_copy(self, observation_id: str, at_ms: int) -> bool:
        if reading.session_holding(self._store, observation_id) not in (None, self.session_id):
            return True
        agent_id = self.reading.location.agent_id if self.reading else ""
        if layout.helper_type(agent_id):
            return reading.agent_holding(self._store, observation_id) not in (None, agent_id)
        reading_transcript = self.reading is not None and self.reading.record.role != "stream"
        return self._has_stream and reading_transcript and reading.streamed_at(self._store, self.session_id, at_ms)

    def is_followed(self, session_id: str) -> bool:
        if session_id not in self._followed:
            paths = [record.path for record in reading.main_files(self._store, session_id)]
            self._followed[session_id] = any(map(layout.stamp_of, filter(self._context.is_watched, paths)))
        return self._followed[session_id]

    def call_in(self, turn_id: str, message_id: str) -> str | None:
        return reading.call_in(self._store, turn_id, message_id)

    def has_own_file(self, agent_id: str) -> bool:
        return self.reading is not None and layout.has_agent_file(self.reading.location.base, agent_id)
