"""What of a session's text may leave the machine, under today's settings."""

from __future__ import annotations

from typing import Any

from cc_langfuse.model import Observation, Session
from cc_langfuse.redaction import cut, cut_json, mask_observation
from cc_langfuse.settings import Settings

# Metadata whose strings are ids or fixed words. Any other string may be conversation text.
NOT_TEXT = frozenset(
    {"message_id", "tool_use_id", "continues", "launched_by", "stop_reason", "iteration_type", "outcome", "trigger"}
)


class Screen:
    """Text was masked when it was stored. It is masked again if the patterns have changed since."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._redactor = settings.redactor()
        self.shows_text = not settings.metadata_only

    def label(self, text: str, session: Session) -> str:
        """A name, which is sent in metadata-only mode too."""
        return text if session.masking == self._redactor.fingerprint else self._redactor.mask(text)

    def text(self, text: str, session: Session) -> str:
        return cut(self.label(text, session), self._settings.max_chars) if self.shows_text else ""

    def apply(self, observation: Observation, session: Session) -> None:
        """Changes the observation in place."""
        if session.masking != self._redactor.fingerprint:
            mask_observation(observation, self._redactor)
        if self.shows_text:
            self._cut(observation)
        else:
            observation.input = observation.output = observation.thinking = observation.status = ""
            observation.metadata = {key: value for key, value in observation.metadata.items() if _is_bare(key, value)}

    def _cut(self, seen: Observation) -> None:
        limit = self._settings.max_chars
        if len(seen.input) > limit:
            seen.input = (cut_json if seen.kind == "tool" else cut)(seen.input, limit)
        if len(seen.output) + len(seen.thinking) + len(seen.status) > limit:
            seen.output, seen.thinking, seen.status = (cut(t, limit) for t in (seen.output, seen.thinking, seen.status))
        for key, value in seen.metadata.items():
            if key not in NOT_TEXT and isinstance(value, str):
                seen.metadata[key] = cut(value, limit)


def _is_bare(key: str, value: Any) -> bool:
    return key in NOT_TEXT or isinstance(value, int | float)
