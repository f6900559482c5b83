"""Masks stored text again, for a file that leaves the machine under stricter settings than it was read with."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from cc_langfuse.model import Observation, Session

if TYPE_CHECKING:
    from cc_langfuse.redaction import Redactor


def if_needed(redactor: Redactor | None, session: Session) -> Redactor | None:
    return redactor if redactor and redactor.fingerprint != session.masking else None


def masked_again(observation: Observation, redactor: Redactor | None) -> Observation:
    if redactor is None:
        return observation
    mask = redactor.mask
    plain = ("name", "status", "subject", "output", "thinking", "tool", "model")
    texts = {field: mask(getattr(observation, field)) for field in plain}
    metadata = {key: mask(value) if isinstance(value, str) else value for key, value in observation.metadata.items()}
    mask_input = redactor.mask_json if observation.kind == "tool" else mask
    return replace(observation, **texts, metadata=metadata, input=mask_input(observation.input))
