"""Keeps each call's cost in step with the price list. The tokens are what is recorded; the cost is derived."""

from __future__ import annotations

import msgspec

from cc_langfuse.model import UNLOGGED_CALLS, Usage
from cc_langfuse.pricing import PriceList
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import USAGE_COLUMNS

ROWS_AT_ONCE = 5000

_encode = msgspec.json.Encoder().encode


def cost_columns(
    prices: PriceList, name: str, model: str, usage: Usage, fast: bool, at_ms: int
) -> tuple[float, str] | tuple[None, None]:
    cost = prices.cost(model, usage, fast, at_ms, pooled=name == UNLOGGED_CALLS)
    return (None, None) if cost is None else (cost.total, _encode(cost).decode())


def reprice(store: Store, prices: PriceList, *, force: bool = False) -> None:
    """Does nothing if the store was last priced with the same list, unless forced."""
    if not force and store.get("prices") == prices.fingerprint:
        return
    query = f"""
        SELECT n, cost_parts, name, model, fast, start_ms, {USAGE_COLUMNS} FROM observations
        WHERE n > ? AND input_tokens IS NOT NULL ORDER BY n LIMIT {ROWS_AT_ONCE}"""
    with store.transaction():
        revision, last = store.take_revisions(), 0
        while rows := store.db.execute(query, (last,)).fetchall():
            changed = []
            for n, stored, name, model, fast, at_ms, *tokens in rows:
                total, parts = cost_columns(prices, name, model, Usage(*tokens), bool(fast), at_ms)
                if parts != stored:
                    changed.append((total, parts, revision, n))
            store.db.executemany("UPDATE observations SET cost = ?, cost_parts = ?, revision = ? WHERE n = ?", changed)
            last = rows[-1][0]
        for table, column in (("turns", "turn_id"), ("sessions", "session_id")):
            repriced = f"SELECT {column} FROM observations WHERE revision = ?1"
            store.db.execute(f"UPDATE {table} SET revision = ?1 WHERE id IN ({repriced})", (revision,))
        store.put("prices", prices.fingerprint)
