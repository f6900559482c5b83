"""Gives waiting subagent turns their place in a trace."""

from __future__ import annotations

from msgspec.structs import replace

from cc_langfuse.ingest.open_file import OpenFile
from cc_langfuse.ingest.visit import Visit
from cc_langfuse.model import Turn
from cc_langfuse.store import reading, sessions
from cc_langfuse.transcripts.layout import agent_meta
from cc_langfuse.transcripts.rows import UNIQUE_ID_CHARS
from cc_langfuse.transcripts.wire import AgentMeta
from cc_langfuse.turns.closing import Circumstances
from cc_langfuse.turns.linking import EARLY_START_MS, Agent, Link, find_link
from cc_langfuse.turns.state import Thread, Unlinked

TYPE_CHARS = 60


def link_agents(visit: Visit, opened: list[OpenFile], circumstances: dict[str, Circumstances]) -> None:
    waiting = _waiting(opened)
    threads = [thread for file in opened for thread in file.state.threads()] if waiting else []
    speaking = [thread for thread in threads if not (thread.closed or thread.looks_finished)]
    for turn, file in waiting:
        if _link(visit, file, turn, speaking, circumstances[file.record.path]):
            file.state.unlinked.remove(turn)


def link_by_unique_id(visit: Visit, opened: list[OpenFile]) -> None:
    """Only the links that no row yet to be read could change."""
    for waiting, file in _waiting(opened):
        stored = visit.history.turn(waiting.turn_id)
        if stored is None or stored.root_id:
            continue
        agent = _describe(visit, file, waiting)
        link = _find(visit, agent, patient=True)
        unique_id = len(agent.tool_use_id) >= UNIQUE_ID_CHARS if link.kind == "tool_use_id" else not waiting.previous_id
        if link.kind in ("tool_use_id", "agent_id", "run_id") and unique_id and _save(visit, stored, agent, link):
            file.state.unlinked.remove(waiting)


def _waiting(opened: list[OpenFile]) -> list[tuple[Unlinked, OpenFile]]:
    """An agent starts after the one that launched it, so in this order parents come first."""
    waiting = [(turn, file) for file in opened for turn in file.state.unlinked]
    return sorted(waiting, key=lambda pair: pair[0].start_ms)


def _link(visit: Visit, file: OpenFile, waiting: Unlinked, speaking: list[Thread], now: Circumstances) -> bool:
    stored = visit.history.turn(waiting.turn_id)
    if stored is None or stored.root_id:
        return True
    agent = _describe(visit, file, waiting)
    window_ms = _window_ms(visit)
    # A thread that has not moved past the agent's start may still be holding back the row of the call.
    lagging = any(t.agent_id != waiting.agent_id and t.last_ms <= waiting.start_ms + window_ms for t in speaking)
    young = agent.end_ms - waiting.start_ms < window_ms and not now.waited(window_ms / 1000)
    link = _find(visit, agent, patient=lagging or young)
    return _save(visit, stored, agent, link, forced=now.mode == "finalize" and not speaking)


def _find(visit: Visit, agent: Agent, *, patient: bool) -> Link:
    waiting, window_ms = agent.turn, _window_ms(visit)
    launches, taken = reading.launches_near(
        visit.store,
        visit.session_id,
        start_ms=waiting.start_ms,
        window_ms=max(window_ms, EARLY_START_MS),
        tool_use_id=agent.tool_use_id,
        agents=(waiting.agent_id, agent.name),
        run_id=agent.run_id,
    )
    return find_link(agent, launches, taken, window_ms=window_ms, patient=patient)


def _window_ms(visit: Visit) -> int:
    return int(visit.context.settings.subagent_window_s * 1000)


def _save(visit: Visit, stored: Turn, agent: Agent, link: Link, *, forced: bool = False) -> bool:
    """Gives whether the turn now has its trace."""
    turn = _placed(visit, replace(stored), agent, link, forced=forced)
    if turn != stored:
        sessions.save_link(visit.store, turn)
        visit.changed = True
    return bool(turn.root_id)


def _describe(visit: Visit, file: OpenFile, waiting: Unlinked) -> Agent:
    own_file = waiting.agent_id == file.location.agent_id
    meta = agent_meta(file.record.path) if own_file else AgentMeta()
    return Agent(
        waiting,
        reading.end_of(visit.store, waiting.turn_id),
        waiting.tool_use_id or meta.tool_use_id or "",
        file.location.run_id if own_file else "",
        meta.name or "",
        visit.context.redactor.mask(meta.agent_type or waiting.helper_type)[:TYPE_CHARS],
    )


def _placed(visit: Visit, turn: Turn, agent: Agent, link: Link, *, forced: bool) -> Turn:
    launch = link.launch
    previous = visit.history.turn(agent.turn.previous_id) if agent.turn.previous_id else None
    above = visit.history.turn(launch.turn_id) if launch else previous
    if previous:
        family = previous.name.rpartition(" Turn ")[0]
    else:
        asked_for = launch and (launch.agent_type[:TYPE_CHARS] or "general-purpose")
        family = f"Subagent[{agent.agent_type or asked_for or 'unknown'}]"
    turn.name, turn.link = f"{family} Turn {turn.number}", link.kind
    turn.parent_id = launch.id if launch else previous.parent_id if previous else ""
    if not (link.certain or forced):
        return turn
    if above and above.root_id and (launch or above.root_id != above.id):
        turn.root_id, turn.trace_id = above.root_id, above.trace_id
    elif above is None or above.root_id or forced:
        turn.link = "none"
        visit.start_trace(turn)
    return turn
