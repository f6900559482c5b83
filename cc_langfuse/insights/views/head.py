"""What a view shows of a session as a whole."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from cc_langfuse.insights.findings import Finding, list_findings
from cc_langfuse.insights.selection import Selection
from cc_langfuse.model import Activity, Session
from cc_langfuse.store.database import Store

if TYPE_CHECKING:
    from cc_langfuse.redaction import Redactor

MOST_FINDINGS = 200


class Head(Struct):
    id: str
    title: str
    project: str
    branch: str
    activity: Activity
    running_tool: str
    running_since_ms: int


def head_of(session: Session, redactor: Redactor | None = None) -> Head:
    mask = redactor.mask if redactor else str
    title, project, branch, tool = map(mask, (session.title, session.project, session.branch, session.running_tool))
    return Head(session.id, title, project, branch, session.activity, tool, session.running_since_ms)


def findings_of(store: Store, session_id: str, redactor: Redactor | None = None) -> list[Finding]:
    """The page words a finding itself, from its parts, so that it can do so in either language."""
    found = list_findings(store, Selection(), session_id=session_id, limit=MOST_FINDINGS)
    for finding in found:
        finding.summary = finding.project = ""
        finding.subject = redactor.mask(finding.subject) if redactor else finding.subject
    return found
