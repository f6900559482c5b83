"""Follows one session in the store, and gives what a view of it lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from msgspec import Struct

from cc_langfuse.insights.views.describe import describe
from cc_langfuse.insights.views.files import FileGraph
from cc_langfuse.insights.views.flow import SESSION_NODE, FlowLayout
from cc_langfuse.insights.views.masking import if_needed, masked_again
from cc_langfuse.insights.views.shapes import Changes, Fold, Node, Place
from cc_langfuse.model import Session
from cc_langfuse.store.database import Store
from cc_langfuse.store.page import Excerpt, changed_since, entries

if TYPE_CHECKING:
    from cc_langfuse.redaction import Redactor

STEP = 1000
# A row this far behind the others is history read late, such as a subagent's file. It cannot be drawn at the edge.
LATE_MS = 120_000


class Cursor(Struct, frozen=True):
    """How far a view has come: the store's revision, the last arrival, and a checksum of all places given."""

    revision: int = -1
    n: int = 0
    checksum: int = 0


class SessionFeed:
    """Call `look`, then `step` until nothing remains. It keeps no store, so any thread may make each call."""

    def __init__(self, session: Session, redactor: Redactor | None = None) -> None:
        self._session, self._redactor = session, if_needed(redactor, session)
        self._restart()

    def _restart(self) -> None:
        self.cursor = Cursor()
        self._flow = FlowLayout()
        self._files = FileGraph()
        self._folds: dict[str, Fold] = {}
        self._pending: Sequence[int] = ()
        self._goal = Cursor()
        self._checksum = self._latest_start = 0
        self._fresh = True

    def resume(self, store: Store, cursor: Cursor) -> None:
        """Goes on from where an earlier feed stopped, if this one would have drawn the same; else from the start."""
        self._pending = [n for n in changed_since(store, self._session.id, -1) if n <= cursor.n]
        self._goal = cursor
        while self.step(store).remaining:
            pass
        if self.cursor != cursor or cursor.revision > store.revision:
            self._restart()

    def look(self, store: Store) -> None:
        revision = store.revision
        self._pending = changed_since(store, self._session.id, self.cursor.revision)
        self._goal = Cursor(revision, max(self.cursor.n, max(self._pending, default=0)))

    def step(self, store: Store) -> Changes:
        changes = Changes(reset=self._fresh)
        if self._fresh:
            changes.nodes.append(self._session_node())
        numbers, self._pending = self._pending[:STEP], self._pending[STEP:]
        for entry in entries(store, numbers):
            if self._is_late(entry):
                self._restart()
                self.look(store)
                return Changes(remaining=len(self._pending))
            self._take(entry, changes)
        self._fresh = False
        for thing in changes.things:
            self._count(thing.id, thing.row)
        changes.remaining = len(self._pending)
        if not changes.remaining:
            self._refold(changes)
            self.cursor = Cursor(self._goal.revision, self._goal.n, self._checksum)
        return changes

    def everything(self, store: Store) -> Iterator[Changes]:
        self.look(store)
        while (changes := self.step(store)).remaining:
            yield changes
        yield changes

    def _session_node(self) -> Node:
        start = self._session.start_ms
        return Node(SESSION_NODE, "session", "", start, start, "done", place=Place(0, 0, 0, SESSION_NODE, ()))

    def _is_late(self, entry: Excerpt) -> bool:
        arrived = self.cursor.n and entry.n > self.cursor.n
        return bool(arrived and entry.observation.end_ms < self._latest_start - LATE_MS)

    def _take(self, entry: Excerpt, changes: Changes) -> None:
        if self._redactor:
            masked_again(entry.observation, self._redactor)
            entry.turn_name = self._redactor.mask(entry.turn_name)
        node = describe(entry, self._session.cwd)
        self._flow.take(node, entry, new=entry.n > self.cursor.n)
        self._latest_start = max(self._latest_start, node.start)
        if place := node.place:
            self._count(node.id, place.row, place.lane, place.slot)
        # A row can be newer than the revision that was asked for. It then comes again, and must count only once.
        finished = self.cursor.revision < entry.ready <= self._goal.revision and entry.ready > 0
        self._files.take(node, entry, changes, finished=finished)
        changes.nodes.append(node)

    def _count(self, *position: object) -> None:
        self._checksum ^= crc32(repr(position).encode())

    def _refold(self, changes: Changes) -> None:
        folds = {fold.id: fold for fold in self._flow.folds()}
        changes.folds = [fold for fold in folds.values() if self._folds.get(fold.id) != fold]
        changes.dropped_folds = [id for id in self._folds if id not in folds]
        self._folds = folds
