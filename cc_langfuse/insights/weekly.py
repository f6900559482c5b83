"""The last seven days, against the seven before."""

from __future__ import annotations

from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.insights.activity import command_stats, file_stats, tool_stats
from cc_langfuse.insights.findings import Finding, list_findings
from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.tools import EDIT_TOOLS, SHELL_TOOLS
from cc_langfuse.insights.usage import daily_totals
from cc_langfuse.model import now_ms
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import count_by_kind
from cc_langfuse.store.reports import END_OF_TIME, CallStats, FileStats, Totals, add_up, count_sessions, time_span

TOP = 5


class Period(Struct):
    first_day: date
    last_day: date
    active_days: int
    sessions: int
    usage: Totals


class WeeklyReport(Struct):
    project: str
    period: Period
    # As long, just before.
    previous: Period
    top_commands: list[CallStats]
    top_files: list[FileStats]
    # Shell calls, and edits that succeeded.
    commands: int
    edits: int
    findings_by_kind: dict[str, int]
    latest_findings: list[Finding]


def weekly_report(store: Store, selection: Selection) -> WeeklyReport:
    """The selected time, against as much before it. Without a beginning it is the last seven days of that time."""
    week, before = _periods(store, selection)
    tools = tool_stats(store, week)
    return WeeklyReport(
        project=selection.project,
        period=_period(store, week),
        previous=_period(store, before),
        top_commands=command_stats(store, week)[:TOP],
        top_files=[file for file in file_stats(store, week, TOP) if file.edits],
        commands=sum(tool.calls for tool in tools if tool.name in SHELL_TOOLS),
        edits=sum(tool.calls - tool.failures - tool.stopped for tool in tools if tool.name in EDIT_TOOLS),
        findings_by_kind=count_by_kind(store, week),
        latest_findings=list_findings(store, week, limit=TOP),
    )


def _periods(store: Store, selection: Selection) -> tuple[Selection, Selection]:
    end_ms = selection.until_ms if selection.until_ms < END_OF_TIME else max(now_ms(), selection.since_ms + 1)
    last = selection.local(end_ms - 1).date()
    first = last - timedelta(days=6)
    if selection.from_the_start:
        first = min(last, selection.local(time_span(store, selection)[0] or end_ms).date())
    elif selection.since_ms:
        first = selection.local(selection.since_ms).date()
    days = selection.days(first, last)
    chosen = replace(
        days, since_ms=max(days.since_ms, selection.since_ms), until_ms=min(days.until_ms, selection.until_ms)
    )
    if chosen == days:
        earlier_ms = selection.start_of(first - timedelta(days=min((last - first).days + 1, 365_000)))
    else:
        earlier_ms = chosen.since_ms - (end_ms - chosen.since_ms)
    return chosen, replace(chosen, since_ms=earlier_ms, until_ms=chosen.since_ms)


def _period(store: Store, time: Selection) -> Period:
    active = daily_totals(store, time).values()
    first, last = time.local(time.since_ms).date(), time.local(time.until_ms - 1).date()
    return Period(first, last, len(active), count_sessions(store, time), add_up(active))
