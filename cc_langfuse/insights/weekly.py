"""The last seven days, against the seven before."""

from __future__ import annotations

from datetime import date, timedelta

from msgspec import Struct

from cc_langfuse.insights.activity import command_stats, file_stats, tool_stats
from cc_langfuse.insights.findings import Finding, list_findings
from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.tools import EDIT_TOOLS, SHELL_TOOLS
from cc_langfuse.insights.usage import daily_totals
from cc_langfuse.model import now_ms
from cc_langfuse.store.activity import CallStats, FileStats
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import count_by_kind
from cc_langfuse.store.session_list import count_sessions
from cc_langfuse.store.usage import Totals, add_up
from cc_langfuse.store.window import END_OF_TIME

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
    # As many days, just before.
    previous: Period
    top_commands: list[CallStats]
    top_files: list[FileStats]
    # Shell calls, and edits that succeeded.
    commands: int
    edits: int
    findings_by_kind: dict[str, int]
    latest_findings: list[Finding]


def weekly_report(store: Store, selection: Selection) -> WeeklyReport:
    """Whole days, up to the selection's last or today: seven, unless the selection has a beginning."""
    last = selection.local(selection.until_ms - 1 if selection.until_ms < END_OF_TIME else now_ms()).date()
    first = min(last, selection.local(selection.since_ms).date()) if selection.since_ms else last - timedelta(days=6)
    earlier = first - timedelta(days=min((last - first).days + 1, 365_000))
    days = daily_totals(store, selection.days(earlier, last))

    def period(first_day: date, last_day: date) -> Period:
        active = [used for day, used in days.items() if first_day <= day <= last_day]
        sessions = count_sessions(store, selection.days(first_day, last_day))
        return Period(first_day, last_day, len(active), sessions, add_up(active))

    week = selection.days(first, last)
    tools = tool_stats(store, week)
    return WeeklyReport(
        project=selection.project,
        period=period(first, last),
        previous=period(earlier, first - timedelta(days=1)),
        top_commands=command_stats(store, week)[:TOP],
        top_files=[file for file in file_stats(store, week, TOP) if file.edits],
        commands=sum(tool.calls for tool in tools if tool.name in SHELL_TOOLS),
        edits=sum(tool.calls - tool.failures - tool.stopped for tool in tools if tool.name in EDIT_TOOLS),
        findings_by_kind=count_by_kind(store, week),
        latest_findings=list_findings(store, week, limit=TOP),
    )
