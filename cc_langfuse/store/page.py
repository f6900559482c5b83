"""Reads a session's observations in steps, so that a view of any length needs little memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from cc_langfuse.model import Observation
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import OUTLINE_COLUMNS, as_json, observation_from

PREVIEW_CHARS = 2000

# A generation's cost is shared by the calls that it asked for.
_COST_SHARE = "coalesce((SELECT g.cost / max(1, g.call_count) FROM observations g WHERE g.id = o.generation_id), 0.0)"


class Excerpt(Struct, gc=False):
    """An observation with the start of its texts, and what a view needs to know of its place."""

    observation: Observation
    # Its order of arrival, and the revision at which it became final (0 while it is open).
    n: int
    ready: int
    cost_share: float
    turn_number: int = 0
    agent_type: str = ""
    in_subagent: bool = False
    # For a subagent's turn: the call that launched it, and that call's turn.
    launch_id: str = ""
    launch_turn_id: str = ""
    has_thinking: bool = False


def changed_since(store: Store, session_id: str, revision: int) -> Sequence[int]:
    """The `n` of each changed observation, by start. A turn counts as changed when anything in it did."""
    query = """
        SELECT o.n FROM turns t JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id = ?1 AND t.revision > ?2 AND (o.revision > ?2 OR o.id = t.id)
        ORDER BY o.start_ms, o.id != t.id, o.kind IN ('generation', 'tool'), o.n"""
    return array("q", (n for (n,) in store.db.execute(query, (session_id, revision))))


def excerpts(store: Store, numbers: Iterable[int], *, whole: bool = False) -> Iterator[Excerpt]:
    """In the order given. A tool's input and output come whole, since its summary counts their lines.

    Text that is to be masked again must come `whole` too.
    """
    query = f"""
        SELECT o.n, o.ready, {_COST_SHARE}, t.number, t.agent_type, t.agent_id != '',
            iif(o.kind = 'agent', t.parent_id, ''),
            iif(o.kind = 'agent', coalesce((SELECT turn_id FROM observations WHERE id = t.parent_id), ''), ''),
            p.thinking != '',
            CASE o.kind WHEN 'tool' THEN p.input WHEN 'generation' THEN '' ELSE substr(p.input, 1, ?2) END,
            iif(o.kind = 'tool', p.output, substr(p.output, 1, ?2)), p.patch, {OUTLINE_COLUMNS}
        FROM json_each(?1) wanted CROSS JOIN observations o ON o.n = wanted.value
        CROSS JOIN payloads p ON p.n = o.n CROSS JOIN turns t ON t.id = o.turn_id"""
    width = len(Excerpt.__struct_fields__) - 1
    for row in store.db.execute(query, (as_json(numbers), 2**31 - 1 if whole else PREVIEW_CHARS)):
        input, output, patch, *outline = row[width:]
        observation = observation_from(outline)
        observation.input, observation.output, observation.patch = input, output, patch
        yield Excerpt(observation, *row[:width])


def finished_calls(store: Store, session_id: str, tools: Iterable[str]) -> Iterator[Excerpt]:
    """Without their texts, by start."""
    query = f"""
        SELECT o.n, o.ready, {_COST_SHARE}, {OUTLINE_COLUMNS} FROM turns t JOIN observations o ON o.turn_id = t.id
        WHERE t.session_id = ? AND o.ready > 0 AND o.tool IN (SELECT value FROM json_each(?))
        ORDER BY o.start_ms, o.n"""
    for n, ready, cost_share, *outline in store.db.execute(query, (session_id, as_json(tools))):
        yield Excerpt(observation_from(outline), n, ready, cost_share)


def findings_revision(store: Store, session_id: str) -> int:
    query = "SELECT coalesce(max(revision), 0) FROM findings WHERE session_id = ?"
    return int(store.db.execute(query, (session_id,)).fetchone()[0])


def sessions_within(store: Store, *revisions: tuple[int, int]) -> list[str]:
    """The ids of those last changed after the first and up to the second revision of any pair, latest first."""
    ranges = " OR ".join("revision > ? AND revision <= ?" for _ in revisions)
    query = f"SELECT id FROM sessions WHERE {ranges} ORDER BY end_ms DESC"
    return [id for (id,) in store.db.execute(query, [bound for pair in revisions for bound in pair])]
