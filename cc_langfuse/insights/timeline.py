"""A session as a tree: turns, what happened in them, and subagents under the calls that started them."""

from __future__ import annotations

from msgspec import Struct

from cc_langfuse.insights.findings import Finding, list_findings
from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.sessions import SessionRow, describe_sessions
from cc_langfuse.model import Kind, Level, Observation
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Totals, outlines_of_turns
from cc_langfuse.store.sessions import turns_of


class Entry(Struct):
    id: str
    kind: Kind
    name: str
    start_ms: int
    end_ms: int
    open: bool
    level: Level
    status: str
    # The prompt, answer, command or file. Empty where it was pruned.
    text: str
    tool: str
    model: str
    # For a model call.
    usage: Totals | None
    children: list[Entry] = []


class Timeline(Struct):
    session: SessionRow
    cwd: str
    # How many turns of the selection lie before those given.
    earlier_turns: int
    turns: list[Entry]
    findings: list[Finding]


def timeline(store: Store, selection: Selection, id_prefix: str, limit: int = 0) -> Timeline:
    """The latest `limit` turns that began within the selection; 0 gives all."""
    session = selection.session(store, id_prefix)
    turns = turns_of(store, session.id)
    tops = [t.id for t in turns if t.root_id in ("", t.id) and selection.since_ms <= t.start_ms < selection.until_ms]
    shown = set(tops[-limit:])
    turns = [turn for turn in turns if (turn.root_id or turn.id) in shown]
    parents = {turn.id: "" if turn.id in shown else turn.parent_id for turn in turns}
    observations = list(outlines_of_turns(store, parents))
    entries = {observation.id: _entry(observation) for observation in observations}
    roots: list[Entry] = []
    for observation in observations:
        parent = entries.get(parents.get(observation.id, observation.turn_id))
        (parent.children if parent else roots).append(entries[observation.id])
    [row] = describe_sessions(store, [session], selection)
    findings = list_findings(store, selection, session_id=session.id, limit=limit)
    return Timeline(row, session.cwd, len(tops) - len(shown), roots, findings)


def _entry(o: Observation) -> Entry:
    used = Totals.of_call(o.usage, o.cost) if o.kind == "generation" else None
    return Entry(
        o.id, o.kind, o.name, o.start_ms, o.end_ms, not o.final, o.level, o.status, o.subject, o.tool, o.model, used
    )
