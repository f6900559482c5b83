"""The files-and-commands graph across a project's sessions: its hot files and its failing commands."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.tools import FILE_TOOLS, SHELL_TOOLS
from cc_langfuse.insights.views.describe import describe
from cc_langfuse.insights.views.files import FileGraph
from cc_langfuse.insights.views.shapes import Changes, Link, Thing
from cc_langfuse.store.database import Store
from cc_langfuse.store.page import finished_calls
from cc_langfuse.store.reports import count_sessions, latest_sessions

MOST_SESSIONS = 200
SHOWN = 14
# What makes a file hot and a command worth showing. Anything else counts 1.
_WEIGHTS = {"write": 3, "failed": 1000, "retry": 0, "result": 0}


class ProjectGraph(Struct):
    things: list[Thing]
    # Those of sessions that are not shown are there too, for the counts. `call` is empty.
    links: list[Link]
    # How many of the latest sessions it covers, of how many.
    sessions: int
    of_sessions: int


def project_graph(store: Store, selection: Selection) -> ProjectGraph:
    sessions = latest_sessions(store, selection, MOST_SESSIONS)
    things: dict[str, Thing] = {}
    links: dict[tuple[str, str, str], Link] = {}
    for session in sessions:
        graph, changes = FileGraph(), Changes()
        graph.add_turn(Thing(session.id, "session", session.title or session.id, 0, session.end_ms, opens=session.id))
        for entry in finished_calls(store, session.id, FILE_TOOLS | SHELL_TOOLS):
            if entry.observation.start_ms >= selection.since_ms:
                entry.observation.turn_id = session.id
                graph.take(describe(entry, session.cwd), entry, changes, finished=True)
        things = {thing.id: thing for thing in changes.things} | things
        for link in changes.links:
            key = link.kind, link.source, link.target
            total = links.get(key) or links.setdefault(key, Link(*key, "", 0, count=0))
            total.count, total.cost, total.fix = total.count + link.count, total.cost + link.cost, total.fix or link.fix
    shown = _foremost(things, list(links.values()))
    kept = [link for link in links.values() if link.source in shown or link.target in shown]
    return ProjectGraph(list(shown.values()), kept, len(sessions), count_sessions(store, selection))


def _foremost(things: dict[str, Thing], links: list[Link]) -> dict[str, Thing]:
    """The latest sessions, the hottest files and the commands that fail most, each with its error beside it."""
    heat: Counter[str] = Counter()
    for link in links:
        for end in (link.source, link.target):
            if link.kind != "failed" or things[end].kind == "command":
                heat[end] += link.count * _WEIGHTS.get(link.kind, 1)
    shown: dict[str, Thing] = {}
    for kind in ("session", "file", "command"):
        column = [thing for thing in things.values() if thing.kind == kind]
        column.sort(key=lambda thing: thing.at if thing.kind == "session" else heat[thing.id], reverse=True)
        shown |= {thing.id: replace(thing, row=row) for row, thing in enumerate(column[:SHOWN])}
    for link in links:
        if link.kind == "failed" and link.source in shown and shown[link.source].kind == "command":
            shown[link.target] = replace(things[link.target], row=shown[link.source].row)
    return shown
