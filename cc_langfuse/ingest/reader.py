"""Keeps the store level with the watched files: what to read next, and the transaction that stores it."""

from __future__ import annotations

import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from cc_langfuse.ingest.hook_events import absorb_hook_events
from cc_langfuse.ingest.settle import Settling, settle_finished_agents
from cc_langfuse.ingest.sources import Sources
from cc_langfuse.ingest.update import Context, SessionUpdate, position_of
from cc_langfuse.model import Scope
from cc_langfuse.pricing import LookUp, public_listing
from cc_langfuse.settings import Settings
from cc_langfuse.store import reading
from cc_langfuse.store.database import Store, StoreError
from cc_langfuse.store.sessions import assign_hosts, reprice
from cc_langfuse.transcripts import layout
from cc_langfuse.transcripts.chunks import DecodedChunk, chunks_from, identify, is_something_else
from cc_langfuse.transcripts.layout import Stamp
from cc_langfuse.turns.closing import BRIEF_S, Mode

log = logging.getLogger(__name__)
# One transaction's worth. Live rows and the sender wait for no more than this.
SLICE_BYTES = 1500 << 10
# With no live rows to wait for it, a larger one rewrites fewer index pages.
BULK_SLICE_BYTES = 6 << 20
# What a file costs beyond its bytes.
FILE_BYTES = 16 << 10
# More files than this at once are history being copied in.
MOST_LIVE_FILES = 200
# The longer an open session has been quiet, the more rarely it is looked at.
LONGEST_WAIT_S = 20.0


class Work(Struct, gc=False):
    session_id: str
    # The files with something unread, in order.
    paths: dict[str, None] = {}
    # Sessions whose rows it has copied.
    originals: set[str] = set()


class ReadQueue:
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


Slice = list[tuple[Work, list[tuple[str, DecodedChunk]]]]


class Reader:
    """Several may work on one store: an offset is checked again inside the transaction that moves it."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        scope: Scope,
        mode: Mode = "watch",
        public_prices: LookUp = public_listing,
    ) -> None:
        self.context = Context(store, settings, scope, mode, public_prices)
        self.tally = self.context.tally
        self.sources = Sources(scope, self._session_of)
        self.bytes_found = 0
        self._store, self._queue = store, ReadQueue()
        self._sessions: dict[str, str] = {}
        self._stamps: dict[str, Stamp] = {}
        # When to look again at each session that has something open.
        self._due: dict[str, float] = {}
        for path, session_id, size, mtime_ns, _ in (known := list(reading.known_files(store))):
            self._sessions[path], self._stamps[path] = session_id, (size, mtime_ns)
        self.sessions = {session_id for path, session_id, *_ in known if self.sources.holds(path)}
        self._due = {
            session_id: 0.0 for _, session_id, *_, unsettled in known if unsettled and session_id in self.sessions
        }
        reprice(store, self.context.prices)
        assign_hosts(store, settings.folder_hosts)

    def scan(self) -> None:
        """Queues all that has changed since it was read."""
        errors: list[OSError] = []
        self.notice(self.sources.everything(errors), errors)

    def notice(
        self, found: Iterable[tuple[str, Stamp]], errors: Iterable[OSError] = (), *, live: bool = False
    ) -> list[str]:
        """Queues those of the files that have changed, and gives their paths."""
        stamps = self._stamps
        changed = {path: stamp for path, stamp in found if stamps.get(path) != stamp and (stamp[0] or path in stamps)}
        for error in errors:
            self.tally.unreadable(str(error.filename), error)
        for path in sorted(changed, key=lambda path: self._rank(path, changed[path])):
            self.bytes_found += max(0, changed[path][0] - stamps.get(path, (0, 0))[0])
            stamps[path] = changed[path]
            if session_id := self._session_of(path):
                self.sessions.add(session_id)
                self._queue.add(session_id, [path], live=live and len(changed) <= MOST_LIVE_FILES)
        return list(changed)

    @property
    def has_backlog(self) -> bool:
        return bool(self._queue)

    def next_due(self) -> float:
        """By the monotonic clock."""
        return min(self._due.values(), default=math.inf)

    def open_turns(self) -> int:
        return reading.count_open_turns(self._store, self._due)

    def step(self) -> bool:
        """Does one transaction's worth of what is waiting. Gives whether there was anything."""
        self._queue_due()
        if self.context.reload_prices():
            reprice(self._store, self.context.prices)
        if not self._queue:
            return False
        self.context.processes.refresh()
        sliced = self._read_ahead()
        try:
            self._commit(sliced)
        except StoreError:
            # Nothing was stored, so the same bytes are read again once the store can be written.
            for work, _ in reversed(sliced):
                self._queue.put_back(work)
            raise
        return True

    def catch_up(self, carry_on: Callable[[], bool] = lambda: True) -> None:
        """Reads all that is there now. `carry_on` is asked between slices."""
        self.scan()
        self._due = dict.fromkeys(self._due, 0.0)
        self._check_named()
        last_look = math.inf
        while carry_on():
            if self.step():
                continue
            # A file that changed a moment ago may be in the middle of a response.
            last_look = min(last_look, time.monotonic() + BRIEF_S + 0.1)
            if self.context.mode != "once" or self.next_due() > last_look:
                return
            time.sleep(max(0.0, self.next_due() - time.monotonic()))

    def take_chunk(self, session_id: str, path: str, chunk: DecodedChunk) -> None:
        """Stores rows that come from no file."""
        self.sessions.add(session_id)
        self._commit([(Work(session_id, {path: None}), [(path, chunk)])])

    def _check_named(self) -> None:
        for path in self.sources.named:
            with suppress(OSError):
                if is_something_else(self.context.decoder, path):
                    fix = "Name a transcript, or the json output of `claude -p`, saved as UTF-8."
                    self.tally.report(f"content of {path}", f"{path} holds no rows of Claude Code. {fix}")

    def _queue_due(self) -> None:
        now = time.monotonic()
        signalled = absorb_hook_events(self._store, self.context.settings.hook_events_dir) & self.sessions
        for session_id in signalled.union(id for id, due in self._due.items() if due <= now):
            if session_id not in self._queue:
                self._queue.add(session_id, live=self.context.mode == "watch" and self._due.get(session_id) != 0)
            self._due[session_id] = math.inf

    def _rank(self, path: str, stamp: Stamp) -> tuple[int, bytes, int]:
        """Main files by age, so that copied history stays with the session that made it; printed output last."""
        if path in self._sessions and self._stamps.get(path, (-1,))[0] >= 0:
            return 0, b"", stamp[1]
        location = layout.locate(path)
        if location.role != "main":
            return 3, b"", stamp[1]
        return 1 if location.session_id else 2, layout.first_time(path), stamp[1]

    def _session_of(self, path: str) -> str:
        if path not in self._sessions:
            origin, patient = self.context.parts.origin(path), self.context.mode != "finalize"
            if patient and not origin:
                return ""
            try:
                found = identify(self.context.decoder, origin or path, wait_for_reply=patient)
            except OSError as error:
                self._failed_to_read(path, error)
                return ""
            if not found:
                return ""
            self._sessions[path] = found
        return self._sessions[path]

    def _failed_to_read(self, path: str, error: OSError) -> None:
        # Without a stamp it counts as changed, and is tried again.
        self._stamps.pop(path, None)
        if not isinstance(error, FileNotFoundError):
            self.tally.unreadable(path, error)

    def _read_ahead(self) -> Slice:
        sliced: Slice = []
        # The slices shrink towards the end, so that the sender finishes soon after us.
        bulk = 0 if self.context.mode == "watch" else (self.bytes_found - self.tally.bytes_read) // 2
        room = min(max(SLICE_BYTES, bulk), BULK_SLICE_BYTES)
        live = self._queue.has_live
        while room > 0 and self._queue and live == self._queue.has_live:
            work = self._queue.take()
            if reading.is_forgotten(self._store, work.session_id):
                self._due.pop(work.session_id, None)
                continue
            chunks = self._chunks_of(work, room)
            if chunks is None:
                self._queue.put_back(work)
                continue
            sliced.append((work, chunks))
            room -= FILE_BYTES + sum(chunk.length + FILE_BYTES for _, chunk in chunks)
            if sum(chunk.read.at_end for _, chunk in chunks) < len(work.paths):
                # Its forks must see all of it.
                break
        return sliced

    def _chunks_of(self, work: Work, room: int) -> list[tuple[str, DecodedChunk]] | None:
        """None if another session must be read first."""
        chunks = []
        for path in list(work.paths):
            try:
                for chunk in chunks_from(self.context.decoder, path, position_of(reading.get_file(self._store, path))):
                    named = {id for id in chunk.decoded.sessions if id in self._queue} - work.originals
                    if named and layout.locate(path).role == "main":
                        work.originals |= named
                        return None
                    chunks.append((path, chunk))
                    room -= chunk.length + FILE_BYTES
                    if room <= 0:
                        return chunks
            except OSError as error:
                self._failed_to_read(path, error)
                del work.paths[path]
        return chunks

    def _commit(self, sliced: Slice) -> None:
        outcomes, updating = [], None
        try:
            with self._store.transaction():
                reprice(self._store, self.context.prices)
                for updating, chunks in sliced:
                    outcomes.append(self._update(updating, chunks))
        except StoreError:
            raise
        except Exception as error:
            if updating is None:
                raise
            # A fault of ours in one session must not stop the others. Its offset stays, so nothing is lost.
            log.debug("while reading session %s", updating.session_id, exc_info=True)
            problem = f"Session {updating.session_id} could not be read ({type(error).__name__}). Please report this."
            self.tally.report(updating.session_id, problem)
            for work, _ in reversed(sliced):
                if work is not updating:
                    self._queue.put_back(work)
            return
        for (work, _), (unread, wait_s) in zip(sliced, outcomes, strict=True):
            self._due.pop(work.session_id, None)
            if unread:
                self._queue.put_back(Work(work.session_id, unread, work.originals))
            elif wait_s is not None:
                self._due[work.session_id] = time.monotonic() + wait_s

    def _update(self, work: Work, chunks: list[tuple[str, DecodedChunk]]) -> tuple[dict[str, None], float | None]:
        """Gives the files that have more to read, and how soon to come back if something is still open."""
        if reading.is_forgotten(self._store, work.session_id):
            return {}, None
        update, unread, wait_s = SessionUpdate(self.context, work.session_id), dict(work.paths), None
        for path, chunk in chunks:
            if update.read(path, chunk):
                unread.pop(path, None)
        if unread:
            settle_finished_agents(update, unread)
        else:
            settling = Settling(update)
            if settling.run():
                wait_s = self._wait_s(settling.quiet_s)
            else:
                for path in update.files:
                    self.context.forget_file(path)
        update.save()
        return unread, wait_s

    def _wait_s(self, quiet_s: float) -> float:
        if quiet_s < BRIEF_S and self.context.mode != "finalize":
            # Just past the next whole second of quiet, which is when calls and turns become final.
            return 1.02 - quiet_s % 1
        if self.context.mode != "watch":
            return math.inf
        return max(self.context.settings.poll_s, min(quiet_s / 30, LONGEST_WAIT_S))
