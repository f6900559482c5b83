"""Masks stored text again, for when the settings are stricter than those it was read with."""

from __future__ import annotations

from msgspec import json

from cc_langfuse.model import Observation
from cc_langfuse.redaction.redactor import Redactor


def mask_observation(seen: Observation, redactor: Redactor) -> None:
    """In place."""
    mask, mask_json = redactor.mask, redactor.mask_json
    seen.input = mask_json(seen.input) if seen.kind == "tool" and seen.input else mask(seen.input)
    seen.output, seen.thinking, seen.status = mask(seen.output), mask(seen.thinking), mask(seen.status)
    seen.name, seen.tool, seen.subject, seen.model = map(mask, (seen.name, seen.tool, seen.subject, seen.model))
    seen.metadata = json.decode(mask_json(json.encode(seen.metadata).decode()))
