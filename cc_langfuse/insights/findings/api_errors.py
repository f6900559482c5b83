"""Runs of API errors, and whether a retry got through."""

from __future__ import annotations

import re

from msgspec import Struct

from cc_langfuse.insights.figures import one_line
from cc_langfuse.insights.findings.ledger import MAX_QUOTED_CHARS, MAX_SUBJECT_CHARS, Ledger, add_evidence
from cc_langfuse.store.findings import Detail, Step

# The first that fits the message wins.
_CAUSES = (
    ("overloaded", "Overloaded", r"^529|overloaded"),
    ("rate_limit", "Rate limit", r"^429|rate.?limit|usage limit|limit reached|hit your .*limit"),
    ("unknown_model", "Unknown model", r"^404.*model|model.*(not.found|not exist)|(unknown|invalid|selected) model"),
    ("authentication", "Not authorised", r"^40[13]|authenticat|api key|/login"),
    ("server_error", "Server error", r"^5\d\d|server error"),
    ("bad_request", "Request refused", r"^4\d\d|too long"),
    ("no_response", "No response", r"no response|empty.* response"),
    ("connection", "Connection failed", r"connect|timed? ?out|socket"),
    ("other", "API error", ""),
)
_ENDINGS = {"recovered": "a retry recovered", "failed": "it ended the turn", "retrying": "no answer followed"}


class Outage(Struct, array_like=True, gc=False):
    first: Step
    latest: Step
    errors: int = 0
    evidence: list[str] = []


class ApiErrors:
    def __init__(self, ledger: Ledger, outages: dict[str, Outage]) -> None:
        """`outages` holds the one that each thread is in, if any."""
        self._ledger, self._outages = ledger, outages

    def error(self, step: Step) -> None:
        outage = self._outages.get(step.agent_id)
        if outage is None or outage.first.turn_id != step.turn_id:
            outage = self._outages[step.agent_id] = Outage(step, step)
        outage.latest = step
        outage.errors += 1
        add_evidence(outage.evidence, step.id)
        self._note(outage, "failed" if step.level == "ERROR" else "retrying")

    def response(self, step: Step) -> None:
        outage = self._outages.get(step.agent_id)
        if outage and step.end_ms > outage.latest.end_ms:
            del self._outages[step.agent_id]
            if step.turn_id == outage.first.turn_id:
                add_evidence(outage.evidence, step.id)
                self._note(outage, "recovered")

    def _note(self, outage: Outage, outcome: str) -> None:
        message = outage.latest.text[:MAX_SUBJECT_CHARS]
        rule, cause = next((rule, cause) for rule, cause, pattern in _CAUSES if re.search(pattern, message.lower()))
        times = f" {outage.errors} times" if outage.errors > 1 else ""
        summary = f"{cause}{times}; {_ENDINGS[outcome]}: {one_line(message, MAX_QUOTED_CHARS)}"
        detail = Detail(message, rule, outcome, outage.latest.end_ms, list(outage.evidence))
        self._ledger.note("api_error", outage.first.id, outage.first, outage.errors, summary, detail)
