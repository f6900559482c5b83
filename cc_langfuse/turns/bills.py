"""The calls that left no row, such as titles and web searches: what a closing total has beyond the calls we saw."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from msgspec.structs import astuple

from cc_langfuse.model import UNLOGGED_CALLS, Observation, Usage, stable_id
from cc_langfuse.turns.state import PendingBill


def added_since(before: dict[str, Usage], now: dict[str, Usage]) -> dict[str, Usage] | None:
    """By model, without those that added nothing. None if any count went down."""
    added = {}
    for model in {**now, **before}:
        rest = _minus(now.get(model, Usage()), before.get(model, Usage()))
        if rest is None:
            return None
        if rest != Usage():
            added[model] = rest
    return added


def calls_covered(bill: PendingBill, logged: list[tuple[str, Usage]], surely: int) -> int:
    """How many of the calls, in order of time, the total includes.

    Those after the first `surely` followed the main thread's last row. They may be a background agent's, or already
    the next process's, which can compact or run a skill before it writes a row.
    """
    counts = range(surely + 1, len(logged) + 1)
    return surely + bisect_left(counts, True, key=lambda count: _beyond(bill, logged[:count]) is None)


def unlogged_calls(bill: PendingBill, logged: Iterable[tuple[str, Usage]]) -> list[Observation]:
    """Nothing where the figures do not fit: falling short of the bill is better than passing it."""
    calls = []
    for model, usage in (_beyond(bill, logged) or {}).items():
        id = stable_id(f"bill {bill.key} {model}")
        call = Observation(id, bill.turn_id, "generation", UNLOGGED_CALLS, bill.at_ms, bill.at_ms, True)
        call.model, call.usage, call.metadata = model, usage, {"source": "closing total"}
        calls.append(call)
    return calls


def _beyond(bill: PendingBill, logged: Iterable[tuple[str, Usage]]) -> dict[str, Usage] | None:
    billed, seen = _by_model(bill.added.items()), _by_model(logged)
    rest = added_since(seen, billed)
    if rest is None and billed:
        # A gateway's answers name other models than the ones that were asked for.
        largest = max(billed, key=lambda model: billed[model].total)
        return added_since({largest: _sum(seen.values())}, {largest: _sum(billed.values())})
    return rest


def _by_model(usages: Iterable[tuple[str, Usage]]) -> dict[str, Usage]:
    grouped: dict[str, list[Usage]] = {}
    for model, usage in usages:
        # The total keeps a suffix such as [1m], which responses lack.
        grouped.setdefault(model.partition("[")[0], []).append(usage)
    return {model: _sum(group) for model, group in grouped.items()}


def _sum(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True)))


def _minus(total: Usage, part: Usage) -> Usage | None:
    fresh, output, read, short, long, other, searches = (
        whole - piece for whole, piece in zip(astuple(total), astuple(part), strict=True)
    )
    if min(short, long, other) < 0:
        # Only one side says how long its cache writes live.
        short, long, other = 0, 0, short + long + other
    if min(fresh, output, read, other) < 0:
        return None
    return Usage(fresh, output, read, short, long, other, max(0, searches))
