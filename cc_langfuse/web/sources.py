"""What each event stream has to say when the store changes."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple

from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.sessions import SessionRow, describe_sessions
from cc_langfuse.insights.views.feed import Cursor, SessionFeed
from cc_langfuse.insights.views.head import Head, findings_of, head_of
from cc_langfuse.insights.views.shapes import Changes
from cc_langfuse.store import findings
from cc_langfuse.store.database import Store
from cc_langfuse.store.page import findings_revision, sessions_within
from cc_langfuse.store.reports import count_sessions
from cc_langfuse.store.sessions import get_session

SESSIONS_AT_ONCE = 1000

Position = tuple[int, ...]


class Event(Struct):
    data: object
    # Where a stream can go on from after it. None while more of the same change is to follow.
    position: Position | None


class Source(Protocol):
    def mark(self, store: Store) -> object:
        """Differs whenever there may be something new. It must cost next to nothing."""

    def next(self, store: Store) -> Event | None: ...


class SessionSource:
    def __init__(self, session_id: str, resume_from: Position) -> None:
        self._session_id, self._resume_from = session_id, resume_from
        self._feed: SessionFeed | None = None
        self._head: Head | None = None
        self._revisions = (-1, -1)
        self._midway = False

    def mark(self, store: Store) -> object:
        return store.revision

    def next(self, store: Store) -> Event | None:
        session = get_session(store, self._session_id)
        if session is None:
            self._feed, self._head, self._revisions, self._midway = None, None, (-1, -1), False
            return Event(Changes(reset=True, gone=True), ())
        if self._feed is None:
            self._feed = SessionFeed(session)
            if len(self._resume_from) == len(Cursor.__struct_fields__):
                self._feed.resume(store, Cursor(*self._resume_from))
        findings = None
        if not self._midway:
            revisions = session.revision, findings_revision(store, session.id)
            if revisions == self._revisions:
                return None
            if revisions[1] != self._revisions[1]:
                findings = findings_of(store, session.id)
            self._revisions = revisions
            self._feed.look(store)
        changes = self._feed.step(store)
        changes.findings = findings
        if (head := head_of(session)) != self._head:
            changes.session = self._head = head
        self._midway = changes.remaining > 0
        return Event(changes, None if self._midway else astuple(self._feed.cursor))


class SessionListChanges(Struct):
    reset: bool
    sessions: list[SessionRow]


class SessionListSource:
    """A session's row changes twice: when it is read, and when the findings have caught up with it."""

    def __init__(self, resume_from: Position) -> None:
        self._revision, self._analysed, self._count = resume_from if len(resume_from) == 3 else (-1, -1, -1)
        self._waiting: list[str] = []

    def mark(self, store: Store) -> tuple[int, int]:
        return store.revision, findings.position(store)[1]

    def next(self, store: Store) -> Event | None:
        reset = False
        if not self._waiting:
            revision, analysed = self.mark(store)
            count = count_sessions(store, Selection())
            reset = not 0 <= self._count <= count or revision < self._revision
            ranges = [(-1, revision)] if reset else [(self._revision, revision), (self._analysed, analysed)]
            self._waiting = sessions_within(store, *ranges)
            self._revision, self._analysed, self._count = revision, analysed, count
            if not (reset or self._waiting):
                return None
        ids, self._waiting = self._waiting[:SESSIONS_AT_ONCE], self._waiting[SESSIONS_AT_ONCE:]
        sessions = [session for id in ids if (session := get_session(store, id))]
        changes = SessionListChanges(reset, describe_sessions(store, sessions, Selection()))
        return Event(changes, None if self._waiting else (self._revision, self._analysed, self._count))
