"""The observations of chosen turns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cc_langfuse.model import Observation
from cc_langfuse.store.database import Store
from cc_langfuse.store.records import OUTLINE_COLUMNS, as_json, observation_from


def outlines_of_turns(store: Store, turn_ids: Iterable[str]) -> Iterator[Observation]:
    """Without payloads, in the order of their start."""
    query = f"""
        SELECT {OUTLINE_COLUMNS} FROM observations o WHERE o.turn_id IN (SELECT value FROM json_each(?))
        ORDER BY o.start_ms, o.kind != 'prompt', o.end_ms, o.n"""
    return map(observation_from, store.db.execute(query, (as_json(turn_ids),)))
