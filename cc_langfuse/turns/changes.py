"""What assembly needs from the store, and what it gives back."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct

from cc_langfuse.model import Launch, Observation, Turn


class History(Protocol):
    """What is known beyond the file that is being read."""

    session_id: str
    # Stands in where a row has no time and none came before it.
    fallback_ms: int

    def turn(self, turn_id: str) -> Turn | None: ...

    def last_number(self, agent_id: str) -> int:
        """The highest turn number stored for that thread of the session."""

    def is_copy(self, observation_id: str, at_ms: int) -> bool:
        """Whether another session, the thread that a helper copied, or the run's printed output gave it."""

    def is_followed(self, session_id: str) -> bool:
        """Whether that is another session, whose transcript is still there to give its own rows."""

    def call_in(self, turn_id: str, message_id: str) -> str | None:
        """The id of that turn's model call with the message id."""

    def has_own_file(self, agent_id: str) -> bool: ...


class Changes(Struct, gc=False):
    turns: dict[str, Turn] = {}
    observations: dict[str, Observation] = {}
    launches: dict[str, Launch] = {}

    def touch(self, observation: Observation) -> None:
        """Notes a new or changed observation. Repeated rows do not replace one that is final."""
        held = self.observations.setdefault(observation.id, observation)
        if held is not observation and not held.final:
            self.observations[observation.id] = observation
