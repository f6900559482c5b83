"""An alert leaves the machine too, so it quotes only what could be sent to Langfuse."""

from __future__ import annotations

from collections.abc import Iterable

from cc_langfuse.delivery.rules import Consent, rules_for
from cc_langfuse.model import Scope, Session
from cc_langfuse.settings import Settings


def may_quote(sessions: Iterable[Session], settings: Settings) -> bool:
    rules, consent = rules_for(settings, Scope()), Consent()
    return not settings.metadata_only and all(rules.admits(one) and consent.given(one) for one in sessions)
