"""Today's tokens or cost past a limit."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from statistics import quantiles

from msgspec import Struct

from cc_langfuse import figures
from cc_langfuse.reports.selection import Selection
from cc_langfuse.reports.usage import daily_totals
from cc_langfuse.settings import Settings
from cc_langfuse.store import alerts, reports
from cc_langfuse.store.alerts import Alert
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Totals

RECENT_DAYS = 30
FEWEST_ACTIVE_DAYS = 5
# While a new store takes in its history, a percentile of the days read so far would be too low.
IMPORT_MS = 120_000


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
