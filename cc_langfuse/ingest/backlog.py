"""Which session is read next: live ones ahead of old ones, and an original ahead of its forks."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct


class Work(Struct, gc=False):
    session_id: str
    # The files with something unread, in order.
    paths: dict[str, None] = {}
    # Sessions whose rows it has copied.
    originals: set[str] = set()


class Backlog:
    def __init__(self) -> None:
        self._work: OrderedDict[str, Work] = OrderedDict()
        self._live: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._work)

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._work

    @property
    def has_live(self) -> bool:
        return bool(self._live)

    def add(self, session_id: str, paths: Iterable[str] = (), *, live: bool = False) -> None:
        self._work.setdefault(session_id, Work(session_id)).paths.update(dict.fromkeys(paths))
        if live:
            self._live[session_id] = None

    def take(self) -> Work:
        session_id = next(iter(self._live or self._work))
        self._live.pop(session_id, None)
        passed = {session_id}
        while original := next(
            (id for id in self._work[session_id].originals if id in self._work and id not in passed), None
        ):
            self._work.move_to_end(session_id, last=False)
            passed.add(session_id := original)
        self._live.pop(session_id, None)
        return self._work.pop(session_id)

    def put_back(self, work: Work) -> None:
        """At the head of the old sessions: a long one must not keep the live ones waiting."""
        if queued := self._work.get(work.session_id):
            work.paths.update(queued.paths)
        self._work[work.session_id] = work
        self._work.move_to_end(work.session_id, last=False)
