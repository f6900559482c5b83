"""Risky commands, and files outside the project."""

from __future__ import annotations

import re

from cc_langfuse.figures import one_line, plural
from cc_langfuse.findings.rules import Found, add_evidence
from cc_langfuse.model import FINDING_SUBJECT_CHARS, QUOTED_CHARS, STOPS
from cc_langfuse.paths import absolute, within_project
from cc_langfuse.shell.risks import RULES
from cc_langfuse.store.findings import Detail, Outline, Progress

# Scratch space, devices, and the folders where Claude Code keeps its own notes and has its skills.
_EXPECTED = re.compile(
    r"""^(?:/private)?/(?:tmp|var/tmp|var/folders|dev)(?:/|$) | /appdata/local/temp(?:/|$)
    | /\.claude/(?:projects|plans|todos|tasks|teams|skills|plugins|commands|agents|agent-memory)(?:/|$)""",
    re.IGNORECASE | re.VERBOSE,
)


def note_risk(found: Found, outline: Outline, rule: str, part: str) -> None:
    outcome = _risk_outcome(outline)
    remark = {"failed": " (failed)", "stopped": " (denied or stopped)"}.get(outcome, "")
    summary = f"{RULES[rule]}{remark}: {one_line(part, QUOTED_CHARS)}"
    detail = Detail(outline.text[:FINDING_SUBJECT_CHARS], rule, outcome, outline.end_ms, [outline.id])
    found.note("risky_command", outline.id, outline, 1, summary, detail)


def _risk_outcome(outline: Outline) -> str:
    """A line that only printed an error has run all the same."""
    if not outline.final:
        return "running"
    return "stopped" if outline.outcome in STOPS else "failed" if outline.outcome == "failed" else "ran"


def note_access(found: Found, outline: Outline, path: str, access: str, session: Progress) -> None:
    """Gathers a session's reads, or its writes, of one outside folder into one finding."""
    cwd, full = session.cwd, absolute(path, session.cwd)
    if (
        not cwd
        or any(within_project(full, top) is not None for top in (cwd, session.root or cwd))
        or _EXPECTED.search(full)
    ):
        return
    folder = full.rpartition("/")[0] or full
    key = f"{found.session_id} {access} {folder}"
    verb = "Read" if access == "read" else "Wrote"
    if (finding := found.earlier("outside_project", key)) is None:
        verb = verb if outline.outcome == "succeeded" else f"Tried to {access}"
        summary = f"{verb} outside the project: {one_line(path, QUOTED_CHARS)}"
        detail = Detail(path[:FINDING_SUBJECT_CHARS], access, "", outline.end_ms, [outline.id])
        found.note("outside_project", key, outline, 1, summary, detail)
    elif finding.detail.evidence[-1] != outline.id:
        finding.value += 1
        if finding.detail.subject != path:
            finding.detail.subject = f"{folder}/"[:FINDING_SUBJECT_CHARS]
        finding.detail.last_ms = outline.end_ms
        add_evidence(finding.detail.evidence, outline.id)
        where = one_line(finding.detail.subject, QUOTED_CHARS)
        finding.summary = f"{plural(int(finding.value), access)} outside the project: {where}"
        found.findings[finding.id] = finding
