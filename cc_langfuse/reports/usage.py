"""Tokens and cost, by period or by what spent them."""

from __future__ import annotations

from collections import defaultdict
from datetime import date, timedelta
from typing import Literal

from msgspec import Struct

from cc_langfuse.reports.selection import Selection
from cc_langfuse.store import reports
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Totals, add_up

Grouping = Literal["hour", "day", "week", "month", "project", "branch", "model", "session", "host"]
PERIODS = ("hour", "day", "week", "month")
_EPOCH = date(1970, 1, 1)


class UsageRow(Struct, gc=False):
    # An hour is `2026-11-01T01:00-04:00`, a day `2026-11-01`, a week its Monday, a month `2026-11`.
    key: str
    usage: Totals


class UsageReport(Struct):
    by: Grouping
    # Periods in the order of time, without the empty ones; anything else by cost, then by tokens.
    rows: list[UsageRow]
    total: Totals


def usage_by(store: Store, selection: Selection, by: Grouping) -> UsageReport:
    if by == "hour":
        hours = reports.totals_by_hour(store, selection, selection.offsets(store))
        rows = [UsageRow(selection.local(ms).isoformat(timespec="minutes"), used) for ms, used in hours.items()]
    elif by in PERIODS:
        periods = defaultdict(list)
        for day, used in daily_totals(store, selection).items():
            periods[_period(day, by)].append(used)
        rows = [UsageRow(period, add_up(days)) for period, days in periods.items()]
    else:
        rows = [UsageRow(key, used) for key, used in reports.totals_by_label(store, selection, by).items()]
        rows.sort(key=lambda row: (row.usage.cost_usd or 0, row.usage.total_tokens or 0), reverse=True)
    return UsageReport(by, rows, add_up(row.usage for row in rows))


def daily_totals(store: Store, selection: Selection) -> dict[date, Totals]:
    """The days that had a model call, oldest first."""
    days = reports.totals_by_day(store, selection, selection.offsets(store))
    return {_EPOCH + timedelta(days=number): used for number, used in days.items()}


def _period(day: date, by: Grouping) -> str:
    if by == "week":
        return (day - timedelta(days=day.weekday())).isoformat()
    return day.isoformat()[:7] if by == "month" else day.isoformat()
