"""The weekly report, on Sunday night."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, time, timedelta

from cc_langfuse import figures
from cc_langfuse.alerts.privacy import may_quote
from cc_langfuse.paths import short_path
from cc_langfuse.reports.findings import KINDS
from cc_langfuse.reports.selection import Selection
from cc_langfuse.reports.weekly import WeeklyReport, commands_against_edits, weekly_report
from cc_langfuse.settings import Settings
from cc_langfuse.store import alerts
from cc_langfuse.store.alerts import Alert
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import latest_sessions

DUE_AT = time(20)
# A laptop that slept through Sunday night still sends it when it wakes.
LATEST_MS = 3 * 86_400_000


def weekly_alerts(store: Store, settings: Settings, calendar: Selection, armed_ms: int, now_ms: int) -> Iterator[Alert]:
    today = calendar.local(now_ms).date()
    sunday = today - timedelta(days=today.isoweekday() % 7)
    due_ms, id = datetime.combine(sunday, DUE_AT, calendar.zone).timestamp() * 1000, f"weekly_report:{sunday}"
    if not armed_ms <= due_ms <= now_ms <= due_ms + LATEST_MS or alerts.was_raised(store, id):
        return
    week = calendar.days(sunday - timedelta(days=6), sunday)
    if not (sessions := latest_sessions(store, week, 0)):
        return
    lines = _for_a_chat(weekly_report(store, week), settings.host, may_quote(sessions, settings))
    yield Alert(id, "weekly_report", now_ms, "Weekly report", "\n".join(filter(None, lines)))


def _for_a_chat(report: WeeklyReport, host: str, quote: bool) -> Iterator[str]:
    """Plain lines: a chat would not render the tables of `report`."""
    week, before = report.period, report.previous
    yield f"{week.first_day} to {week.last_day} on {host}, with the week before in brackets"
    yield f"Active days: {week.active_days} ({before.active_days})"
    yield f"Sessions: {week.sessions:,} ({before.sessions:,})"
    yield f"API calls: {week.usage.calls:,} ({before.usage.calls:,})"
    yield f"Tokens: {figures.tokens(week.usage)} ({figures.tokens(before.usage)})"
    yield f"Cost: {figures.cost(week.usage)} ({figures.cost(before.usage)})"
    yield figures.gaps(week.usage)
    yield commands_against_edits(report)
    yield _counted("Findings", [(KINDS[kind], count) for kind, count in report.findings_by_kind.items()])
    if quote:
        yield _counted("Top commands", [(command.name, command.calls) for command in report.top_commands])
        yield _counted("Most edited", [(short_path(file.path, file.cwd), file.edits) for file in report.top_files])


def _counted(label: str, counts: list[tuple[str, int]]) -> str:
    listed = ", ".join(f"{figures.one_line(name, 100)} ({count:,})" for name, count in counts)
    return listed and f"{label}: {listed}"
