"""The lists of `sessions`, `search` and `findings`."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse import figures
from cc_langfuse.cli.rendering.layout import Column, cut, line_width, number, sentence, short_ids, table, when
from cc_langfuse.reports.findings import Finding
from cc_langfuse.reports.selection import Selection
from cc_langfuse.reports.sessions import SessionRow
from cc_langfuse.store.reports import Match, add_up

_PLACES = {"prompt": "prompt", "agent": "subagent", "generation": "answer", "event": "answer"}


def session_lines(sessions: list[SessionRow], selection: Selection) -> Iterator[str]:
    columns = [
        Column("Session"),
        Column("Last active"),
        Column("Project", most=16 if line_width() < 140 else 40, spare=7 if selection.project else 0),
        Column("State", spare=5),
        number("Length", spare=4),
        number("Tools", spare=6),
        number("Tokens", spare=3),
        number("Cost"),
        number("Flags", spare=2),
        Column("Title", shrinks_to=18),
    ]
    ids = short_ids(session.id for session in sessions)
    rows = [
        (
            *(ids[s.id], when(selection, s.end_ms), s.project, s.activity, figures.duration(s.end_ms - s.start_ms)),
            *(f"{s.tool_calls:,}", figures.tokens(s.usage), figures.cost(s.usage)),
            *(str(sum(s.findings.values()) or ""), figures.one_line(s.title, 120)),
        )
        for s in sessions
    ]
    yield from table(columns, rows)
    if gaps := figures.gaps(add_up(session.usage for session in sessions)):
        yield from ("", *sentence(gaps))


def match_lines(matches: list[Match], selection: Selection) -> Iterator[str]:
    columns = [
        Column("Session"),
        Column("When"),
        Column("Project", most=20, spare=1),
        Column("In", most=10),
        Column("Text", shrinks_to=30),
    ]
    ids = short_ids(match.session_id for match in matches)
    rows = [
        (ids[m.session_id], when(selection, m.at_ms), m.project, m.tool or _PLACES[m.kind], m.text) for m in matches
    ]
    return table(columns, rows)


def finding_lines(findings: list[Finding], selection: Selection) -> Iterator[str]:
    """Under a heading for each session, so that the sentence has the width of the terminal."""
    by_session: dict[str, list[Finding]] = {}
    for finding in findings:
        by_session.setdefault(finding.session_id, []).append(finding)
    ids = short_ids(by_session)
    for session_id, found in by_session.items():
        yield cut(figures.printable(f"{ids[session_id]}  {found[0].project}"), line_width())
        yield from (*session_finding_lines(found, selection), "")
    yield from sentence("`cc-langfuse show SESSION` marks the evidence in the timeline.")


def session_finding_lines(findings: list[Finding], selection: Selection) -> Iterator[str]:
    width = line_width()
    for finding in findings:
        cost = f"  [cost {figures.cost(finding.usage)}]" if finding.usage else ""
        line = figures.printable(f"  {when(selection, finding.at_ms)}  {finding.summary}")
        yield cut(line, width - len(cost)) + cost
