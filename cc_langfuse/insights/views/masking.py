"""Masks stored text again, for a file that leaves the machine under stricter settings than it was read with."""

from __future__ import annotations

from cc_langfuse.model import Observation, Session
from cc_langfuse.redaction import Redactor, mask_observation


def if_needed(redactor: Redactor | None, session: Session) -> Redactor | None:
    return redactor if redactor and redactor.fingerprint != session.masking else None


def masked_again(observation: Observation, redactor: Redactor | None) -> Observation:
    """The same record, changed in place."""
    if redactor:
        mask_observation(observation, redactor)
    return observation
