"""Builds the files-and-commands graph: one node for each file, command and error, so that a loop shows as a cycle."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from cc_langfuse.insights.views.commands import can_be_fixed, command_name
from cc_langfuse.insights.views.shapes import Changes, Link, LinkKind, Node, Thing, ThingKind
from cc_langfuse.model import stable_id
from cc_langfuse.store.page import Excerpt

# A command that is run again after this many edits is new work, not a retry.
MOST_EDITS_IN_A_FIX = 25
_COLUMNS = {"session": 0, "prompt": 0, "agent": 0, "file": 1, "command": 2, "error": 3}


class _Failure(Struct):
    """A file or command whose latest call failed."""

    error: str
    # Whether an edit could be what mends it.
    mendable: bool
    # The edges of the loop so far, and the edits since that call.
    loop: list[Link] = []
    edits: list[Link] = []


def thing_id(kind: Literal["file", "command", "error"], name: str) -> str:
    return f"{kind}-{stable_id(name, 10)}"


def _note_edit(failures: dict[str, _Failure], edit: Link) -> None:
    for subject, failure in list(failures.items()):
        if failure.mendable and len(failure.edits) < MOST_EDITS_IN_A_FIX:
            failure.edits.append(edit)
        else:
            del failures[subject]


class FileGraph:
    """Each prompt opens a band of rows, which takes the files and commands that it is the first to touch."""

    def __init__(self) -> None:
        self._turns: dict[str, Thing] = {}
        self._launchers: dict[str, str] = {}
        self._rows: dict[str, int] = {}
        self._next_rows = [0] * len(set(_COLUMNS.values()))
        # By thread and subject: what one agent edits is no answer to what failed for another.
        self._failures: dict[str, dict[str, _Failure]] = defaultdict(dict)

    def add_turn(self, turn: Thing) -> None:
        """It joins the graph with its first call."""
        self._turns[turn.id] = turn

    def take(self, node: Node, entry: Excerpt, changes: Changes, *, finished: bool) -> None:
        """`finished` is true once for each observation."""
        if node.kind in ("turn", "agent"):
            kind: ThingKind = "agent" if node.kind == "agent" else "prompt"
            self.add_turn(Thing(node.id, kind, node.label, 0, node.start, opens=node.id))
            if node.kind == "agent" and entry.launch_turn_id in self._turns:
                self._link_agent(node, entry.launch_turn_id, changes, finished=finished)
        elif finished and node.turn in self._turns and node.label and node.action in ("read", "write", "command"):
            self._link_call(node, entry, changes)

    def _link_agent(self, node: Node, launcher: str, changes: Changes, *, finished: bool) -> None:
        if node.id not in self._launchers:
            self._launchers[node.id] = launcher
            self._add(self._turns[launcher], changes)
            self._add(self._turns[node.id], changes)
            changes.links.append(Link("spawn", launcher, node.id, node.launch, node.start))
        if finished:
            changes.links.append(Link("result", node.id, self._launchers[node.id], node.id, node.end))

    def _link_call(self, node: Node, entry: Excerpt, changes: Changes) -> None:
        kind: Literal["file", "command"] = "command" if node.action == "command" else "file"
        name = command_name(entry.observation.subject, node.title) if kind == "command" else node.label
        subject = thing_id(kind, name)
        self._add(self._turns[node.turn], changes)
        self._add(Thing(subject, kind, name, self._rows[node.turn], node.end), changes)

        def link(kind: LinkKind, source: str, target: str, count: int = 1) -> Link:
            changes.links.append(made := Link(kind, source, target, node.id, node.end, count))
            return made

        if node.action == "read":
            touch = link("read", subject, node.turn)
        else:
            touch = link("write" if kind == "file" else "call", node.turn, subject)
        touch.cost = round(entry.cost_share, 7)
        thread = node.turn if entry.in_subagent else ""
        failures = self._failures[thread]
        failure = failures.pop(subject, None)
        if failure:
            edited = {edit.target: edit for edit in failure.edits}
            for file, edit in edited.items():
                changes.links.append(answer := Link("write", failure.error, file, edit.call, node.end, count=0))
                failure.loop += [answer, link("retry", file, subject)]
            if not edited:
                failure.loop.append(link("retry", failure.error, subject))
        if node.state == "error":
            error = thing_id("error", subject + thread)
            self._add(Thing(error, "error", node.result, self._rows[subject], node.end), changes)
            mendable = kind == "command" and can_be_fixed(name)
            loop = failure.loop[-4 * MOST_EDITS_IN_A_FIX :] if failure else []
            failures[subject] = _Failure(error, mendable, [*loop, link("failed", subject, error)])
        elif node.state == "done" and node.action == "write":
            _note_edit(failures, touch)
        elif node.state == "done" and failure and any(edge.kind == "write" for edge in failure.loop):
            for edge in dict.fromkeys((edge.kind, edge.source, edge.target) for edge in failure.loop):
                link(*edge, count=0).fix = True

    def _add(self, thing: Thing, changes: Changes) -> None:
        """`thing.row` is the highest that it may take."""
        if thing.id not in self._rows:
            column = _COLUMNS[thing.kind]
            row = max(self._next_rows) if thing.kind == "prompt" else max(thing.row, self._next_rows[column])
            thing.row = self._rows[thing.id] = row
            self._next_rows[column] = row + 1
            changes.things.append(thing)
