"""Things in a session that deserve a look, each with its evidence. docs/findings.md has the rules."""

from cc_langfuse.insights.findings.listing import KINDS, LOOP_KINDS, Finding, list_findings, ongoing_loops
from cc_langfuse.insights.findings.refresh import has_other_thresholds, refresh_findings

__all__ = [
    "KINDS",
    "LOOP_KINDS",
    "Finding",
    "has_other_thresholds",
    "list_findings",
    "ongoing_loops",
    "refresh_findings",
]
