"""A session's graphs as plain nodes and edges, for other programs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from cc_langfuse.insights.views.feed import SessionFeed
from cc_langfuse.insights.views.shapes import Link, Node, Thing
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import find_session

if TYPE_CHECKING:
    from cc_langfuse.redaction import Redactor


class Edge(Struct, gc=False):
    # `next` within a lane, `spawn` to a subagent, `result` back from one, or `contains` for a node without a place.
    kind: str
    source: str
    target: str


class FilesGraph(Struct):
    nodes: list[Thing]
    edges: list[Link]


class Graph(Struct):
    session_id: str
    nodes: list[Node]
    edges: list[Edge]
    files: FilesGraph


def graph_json(store: Store, session_id: str, redactor: Redactor | None = None) -> Graph:
    """With a redactor, a session that was stored under other masking is masked again."""
    session = find_session(store, session_id)
    graph = Graph(session.id, [], [], FilesGraph([], []))
    for changes in SessionFeed(session, redactor).everything(store):
        graph.nodes += changes.nodes
        graph.files.nodes += changes.things
        graph.files.edges += changes.links
    lanes = {node.id: node.place.lane for node in graph.nodes if node.place}
    for node in graph.nodes:
        if node.place is None:
            graph.edges.append(Edge("contains", node.turn, node.id))
            continue
        for before in filter(lanes.__contains__, node.place.after):
            kind = "spawn" if node.kind == "agent" else "next" if lanes[before] == node.place.lane else "result"
            graph.edges.append(Edge(kind, before, node.id))
    return graph
