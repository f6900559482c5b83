"""Sums of tokens and cost."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from cc_langfuse.model import Cost, Usage
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import as_json
from cc_langfuse.store.window import Window, inside, parameters, utc_offset

_SUMS = """count(*), count(*) - count(input_tokens), count(input_tokens) - count(cost), sum(input_tokens),
    sum(output_tokens), sum(cache_read), sum(cache_write_5m + cache_write_1h + cache_write_other), sum(cost)"""
_CALLS = "o.kind = 'generation'"
_LABELS = {
    "model": ("o.model", ""),
    "session": ("o.session_id", ""),
    "project": ("s.project", "CROSS JOIN sessions s ON s.id = o.session_id"),
    "host": ("s.host", "CROSS JOIN sessions s ON s.id = o.session_id"),
    "branch": ("t.branch", "CROSS JOIN turns t ON t.id = o.turn_id"),
}


class Totals(Struct, gc=False):
    """What is known of some model calls. A figure is None where it is unknown for all of them."""

    calls: int = 0
    # Calls that are missing from the tokens and the cost.
    unknown_usage_calls: int = 0
    # Calls that are in the tokens, but missing from the cost.
    unpriced_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cache_read_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    cost_usd: float | None = 0.0
    # The last two follow from the others.
    total_tokens: int | None = 0
    # The share of all that the models read which came from the cache.
    cache_hit_rate: float | None = None

    def __post_init__(self) -> None:
        cached = self.cache_read_tokens or 0
        read = (self.input_tokens or 0) + cached + (self.cache_write_tokens or 0)
        self.total_tokens = None if self.output_tokens is None else read + self.output_tokens
        self.cache_hit_rate = cached / read if read else None

    @classmethod
    def of_call(cls, used: Usage | None, cost: Cost | None) -> Totals:
        if used is None:
            return cls(1, 1, 0, None, None, None, None, None)
        usd = None if cost is None else cost.total
        return cls(1, 0, int(cost is None), used.input, used.output, used.cache_read, used.cache_write, usd)

    @property
    def cost_is_partial(self) -> bool:
        return self.unknown_usage_calls + self.unpriced_calls > 0


def add_up(parts: Iterable[Totals]) -> Totals:
    used = [part for part in parts if part.calls]

    def known_sum(field: str) -> Any:
        known = [value for part in used if (value := getattr(part, field)) is not None]
        return sum(known) if known else None

    return Totals(*map(known_sum, Totals.__struct_fields__[:8])) if used else Totals()


def totals(store: Store, window: Window) -> Totals:
    return _grouped(store, window, "''", group="NULL").get("", Totals())


def totals_by_label(store: Store, window: Window, label: str) -> dict[str, Totals]:
    return _grouped(store, window, *_LABELS[label])


def totals_by_day(store: Store, window: Window, offsets: Sequence[tuple[int, int]]) -> dict[int, Totals]:
    """By local days since 1970."""
    return _grouped(store, window, f"(o.start_ms + {utc_offset(offsets)}) / 86400000")


def totals_by_hour(store: Store, window: Window, offsets: Sequence[tuple[int, int]]) -> dict[int, Totals]:
    """By the time at which the local hour began, so that an hour which the clocks repeat comes twice."""
    return _grouped(store, window, f"o.start_ms - (o.start_ms + {utc_offset(offsets)}) % 3600000")


def totals_of_sessions(store: Store, window: Window, session_ids: Iterable[str]) -> dict[str, Totals]:
    """Faster than `totals_by_label` for a small share of the sessions."""
    query = f"""
        SELECT t.session_id, {_SUMS} FROM turns t CROSS JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id IN (SELECT value FROM json_each(:ids)) AND {_CALLS} AND {inside(window)} GROUP BY 1"""
    return {row[0]: Totals(*row[1:]) for row in store.db.execute(query, parameters(window, ids=as_json(session_ids)))}


def totals_of_thread(store: Store, first_turn_id: str, first_ms: int, last_ms: int) -> Totals:
    """The calls that ran between two times in the thread of a turn, from that turn on."""
    query = f"""
        SELECT {_SUMS} FROM turns first
        CROSS JOIN turns t ON (t.session_id, t.agent_id) = (first.session_id, first.agent_id)
            AND t.start_ms BETWEEN first.start_ms AND :last
        CROSS JOIN observations o ON o.turn_id = t.id
        WHERE first.id = :turn AND {_CALLS} AND o.end_ms >= :first AND o.start_ms < :last"""
    row = store.db.execute(query, {"turn": first_turn_id, "first": first_ms, "last": last_ms}).fetchone()
    return Totals(*row) if row[0] else Totals()


def _grouped(store: Store, window: Window, key: str, join: str = "", group: str = "1") -> dict[Any, Totals]:
    query = f"SELECT {key}, {_SUMS} FROM observations o {join} WHERE {_CALLS} AND {inside(window)} GROUP BY {group}"
    return {row[0]: Totals(*row[1:]) for row in store.db.execute(query, parameters(window))}
