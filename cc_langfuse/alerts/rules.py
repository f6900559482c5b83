"""When an alert is raised and what it says: a live loop, a day's use past its limit, and the weekly report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from statistics import quantiles

from msgspec import Struct

from cc_langfuse import figures
from cc_langfuse.delivery.rules import Consent, rules_for
from cc_langfuse.model import Scope, Session
from cc_langfuse.paths import short_path
from cc_langfuse.reports.findings import KINDS, Finding, ongoing_loops
from cc_langfuse.reports.selection import Selection
from cc_langfuse.reports.usage import daily_totals
from cc_langfuse.reports.weekly import WeeklyReport, commands_against_edits, weekly_report
from cc_langfuse.settings import Settings
from cc_langfuse.store import alerts, reports
from cc_langfuse.store.alerts import Alert
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Totals, latest_sessions
from cc_langfuse.store.sessions import get_session

# A loop whose latest round is older than this is over, or was imported.
LIVE_MS = 10 * 60_000
RECENT_DAYS = 30
FEWEST_ACTIVE_DAYS = 5
# While a new store takes in its history, a percentile of the days read so far would be too low.
IMPORT_MS = 120_000
DUE_AT = time(20)
# A laptop that slept through Sunday night still sends it when it wakes.
LATEST_MS = 3 * 86_400_000


def may_quote(sessions: Iterable[Session], settings: Settings) -> bool:
    rules, consent = rules_for(settings, Scope()), Consent()
    return not settings.metadata_only and all(rules.admits(one) and consent.given(one) for one in sessions)


def loop_alerts(store: Store, settings: Settings, armed_ms: int, now_ms: int) -> Iterator[Alert]:
    since_ms = max(armed_ms, now_ms - LIVE_MS)
    for loop in ongoing_loops(store, since_ms):
        id = f"loop:{loop.id}"
        if alerts.was_raised(store, id) or not alerts.watched_since(store, since_ms, loop.session_id):
            continue
        session = get_session(store, loop.session_id)
        if session and session.activity != "ended":
            text = _describe(loop, session.host, may_quote([session], settings))
            yield Alert(id, loop.kind, now_ms, "A session is stuck in a loop", text, session.id)


def _describe(loop: Finding, host: str, quote: bool) -> str:
    lines = [loop.summary if quote else f"{KINDS[loop.kind]}, {figures.plural(loop.count, 'round')} so far."]
    if loop.usage and loop.usage.calls:
        lines.append(f"Since it began: {figures.tokens(loop.usage)} tokens, cost {figures.cost(loop.usage)}.")
    lines.append(f"Project {loop.project} on {host}." if quote else f"On {host}.")
    return "\n".join([*lines, f"cc-langfuse show {loop.session_id}"])


class Limits(Struct, frozen=True):
    """Zero is no limit."""

    tokens: float = 0
    cost: float = 0

    def passed_by(self, used: Totals) -> Iterator[tuple[str, str]]:
        """Each measure that is past its limit, with the limit in words."""
        if 0 < self.tokens < (used.total_tokens or 0):
            yield "tokens", f"{figures.count(round(self.tokens))} tokens"
        if 0 < self.cost < (used.cost_usd or 0):
            yield "cost", figures.dollars(self.cost)


def daily_alerts(store: Store, settings: Settings, calendar: Selection, armed_ms: int, now_ms: int) -> Iterator[Alert]:
    today = calendar.local(now_ms).date()
    if not alerts.watched_since(store, max(armed_ms, calendar.start_of(today))):
        return
    if settings.daily_token_limit is None and settings.daily_cost_limit is None:
        yield from _past_the_usual(store, calendar, today, now_ms)
        return
    used = reports.totals(store, calendar.days(today, today))
    for measure, limit in Limits(settings.daily_token_limit or 0, settings.daily_cost_limit or 0).passed_by(used):
        text = f"{_so_far(today, used)} The limit is {limit}."
        yield Alert(f"daily_{measure}:{today}", f"daily_{measure}", now_ms, "Past the daily limit", text)


def _past_the_usual(store: Store, calendar: Selection, today: date, now_ms: int) -> Iterator[Alert]:
    """Tokens and cost rise together, so the first of them to pass makes the day's one alert."""
    id = f"daily_usage:{today}"
    if 0 <= now_ms - store.created_ms < IMPORT_MS or alerts.was_raised(store, id):
        return
    days = daily_totals(store, calendar.days(today - timedelta(days=RECENT_DAYS), today))
    used = days.pop(today, Totals())
    usual = Limits(
        _percentile_80([day.total_tokens for day in days.values() if day.total_tokens]),
        _percentile_80([day.cost_usd for day in days.values() if day.cost_usd]),
    )
    if passed := " and ".join(limit for _, limit in usual.passed_by(used)):
        text = f"{_so_far(today, used)} That is past {passed}, the 80th percentile of the last {len(days)} active days."
        yield Alert(id, "daily_usage", now_ms, "More use than on most days", text)


def _percentile_80(values: list[float]) -> float:
    return quantiles(values, n=5, method="inclusive")[3] if len(values) >= FEWEST_ACTIVE_DAYS else 0


def _so_far(today: date, used: Totals) -> str:
    calls = figures.plural(used.calls, "call")
    return f"{today} so far: {figures.tokens(used)} tokens in {calls}, cost {figures.cost(used)}."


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
