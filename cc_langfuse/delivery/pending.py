"""What a destination still lacks, of what a run may send. It follows the store at the cost of the changes."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from cc_langfuse.delivery.rules import Consent, Rules
from cc_langfuse.model import Session, now_ms
from cc_langfuse.store.database import Store
from cc_langfuse.store.outbox import (
    Destination,
    Parcel,
    Place,
    Unsent,
    begun_sessions,
    files_of,
    parcels_of,
    sessions_by_id,
    unsent_in,
    unsent_since,
)
from cc_langfuse.store.sessions import get_turn, sessions_changed

LIVE_MS = 120_000
MOST_LINES = 20
log = logging.getLogger(__name__)


class Backlog:
    def __init__(self, store: Store, destination: Destination, rules: Rules) -> None:
        self.store, self.destination, self.rules = store, destination, rules
        self.begun = begun_sessions(store, destination.n)
        # The sessions that may be sent.
        self.sessions: dict[str, Session] = {}
        # How often a session has joined them.
        self.admissions = 0
        self.too_old: set[str] = set()
        # By turn.
        self.unsent: dict[str, Unsent] = {}
        # Those of them that had news in the last minutes when they were added.
        self.live: dict[str, Unsent] = {}
        self._unsent_by_root: Counter[str] = Counter()
        self.parcels: list[tuple[Place, Parcel]] = []
        # By session: turns that batch mode holds back.
        self._unreleased: dict[str, dict[str, Place]] = {}
        self._revision = -1

    def refresh(self) -> None:
        revision = self.store.revision
        if revision != self._revision:
            self._follow(sessions_changed(self.store, self._revision))
            self._revision = revision
        self.refresh_parcels()

    def look_at(self, session_ids: Iterable[str]) -> None:
        """In place of `refresh`, for one look at some sessions."""
        self._follow(sessions_by_id(self.store, session_ids))
        self.refresh_parcels()

    def refresh_parcels(self) -> None:
        self.parcels = [held for held in parcels_of(self.store, self.destination.n) if self.allows(held[0])]

    def allows(self, place: Place) -> bool:
        return place.session_id in self.sessions and self.rules.wants(place)

    def withdraw(self, session_id: str) -> None:
        """Until the session next changes."""
        if self.sessions.pop(session_id, None):
            self._unreleased.pop(session_id, None)
            for turn_id in [id for id, due in self.unsent.items() if due.place.session_id == session_id]:
                self.drop(turn_id)
            self.parcels = [held for held in self.parcels if held[0].session_id != session_id]

    def drop(self, turn_id: str) -> None:
        self.live.pop(turn_id, None)
        if due := self.unsent.pop(turn_id, None):
            self._unsent_by_root[due.place.root_id] -= 1
            if not self._unsent_by_root[due.place.root_id]:
                del self._unsent_by_root[due.place.root_id]

    def reload(self, session_ids: list[str]) -> None:
        for session_id in session_ids:
            self._unreleased.pop(session_id, None)
        self._add(unsent_in(self.store, self.destination.n, session_ids))

    @property
    def waiting(self) -> int:
        """Spans, without those that were set aside."""
        held = sum(len(parcel.span_ids) for _, parcel in self.parcels if parcel.state != "set_aside")
        return held + sum(due.count for due in self.unsent.values())

    @property
    def set_aside(self) -> list[tuple[Place, Parcel]]:
        return [held for held in self.parcels if held[1].state == "set_aside"]

    def unfinished(self) -> Iterator[Place]:
        """The turns of which something final is not delivered."""
        yield from (due.place for due in self.unsent.values())
        yield from (place for place, _ in self.parcels)
        yield from (place for turns in self._unreleased.values() for place in turns.values())

    def unfinished_among(self, root_ids: Iterable[str]) -> set[str]:
        """At a cost that does not grow with the backlog."""
        held = {place.root_id for place, _ in self.parcels}
        held.update(place.root_id for turns in self._unreleased.values() for place in turns.values())
        return {id for id in root_ids if id in held or id in self._unsent_by_root}

    def _follow(self, changed: list[Session]) -> None:
        for session in changed:
            before = self.sessions.get(session.id)
            if before and _judged_by(before) != _judged_by(session):
                self.withdraw(session.id)
        paths = defaultdict(list)
        for session_id, path in files_of(self.store, (s.id for s in changed if s.id not in self.sessions)):
            paths[session_id].append(path)
        consent, whole = Consent(), []
        for session in changed:
            if session.id in self.sessions:
                self.sessions[session.id] = session
                # A turn is released by its root's close, which does not change the turn itself.
                if session.id in self._unreleased:
                    whole.append(session.id)
                continue
            verdict = self.rules.judge(session, paths[session.id], session.id in self.begun, self.destination.since_ms)
            self.too_old.discard(session.id)
            if verdict == "out_of_scope" or not consent.given(session):
                continue
            if verdict == "too_old":
                self.too_old.add(session.id)
            else:
                self.sessions[session.id] = session
                self.admissions += 1
                whole.append(session.id)
        if self._revision >= 0:
            self._add(unsent_since(self.store, self.destination.n, self._revision))
        if whole:
            self.reload(whole)

    def _add(self, found: list[Unsent]) -> None:
        live_ms = now_ms() - LIVE_MS
        for due in found:
            place = due.place
            if not self.allows(place):
                continue
            if self.rules.releases(place):
                self.drop(place.turn_id)
                self.unsent[place.turn_id] = due
                self._unsent_by_root[place.root_id] += 1
                if due.latest_ms > live_ms:
                    self.live[place.turn_id] = due
            else:
                self._unreleased.setdefault(place.session_id, {})[place.turn_id] = place


def _judged_by(session: Session) -> tuple[str, str, bool]:
    return session.cwd, session.project, session.opted_out


def log_started(backlog: Backlog, roots: Collection[Place]) -> None:
    if backlog.rules.streaming:
        _log("streaming trace started", backlog, roots)


def log_settled(backlog: Backlog, places: Iterable[Place]) -> None:
    """For the turns that an answer was about. Call it once the backlog shows that answer."""
    closed = {place.root_id: place for place in places if place.closed}
    if closed:
        unfinished = backlog.unfinished_among(closed)
        _log("emitted", backlog, [place for root, place in closed.items() if root not in unfinished])
        _log("partial emit", backlog, [place for root, place in closed.items() if root in unfinished])


def _log(what: str, backlog: Backlog, places: Collection[Place]) -> None:
    if len(places) > MOST_LINES:
        log.info("%s: %d turns of %d sessions", what, len(places), len({place.session_id for place in places}))
        return
    for place in places:
        if root := get_turn(backlog.store, place.root_id):
            log.info("%s: turn %d of session %s, trace %s", what, root.number, place.session_id, place.trace_id)
