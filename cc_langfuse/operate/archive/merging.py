"""Takes in what another store or an archive has and this store lacks."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.errors import UserError
from cc_langfuse.model import Launch, Observation, Session, Turn
from cc_langfuse.operate.archive.archive_file import SUFFIX, Archive
from cc_langfuse.redaction import mask_observation
from cc_langfuse.settings import Settings
from cc_langfuse.store import archive, reading, sessions
from cc_langfuse.store.database import Store
from cc_langfuse.store.outbox import size_of
from cc_langfuse.store.recovery import OtherStore, Record, copy_all

log = logging.getLogger(__name__)
# One transaction's worth, in characters: a running watcher waits for no more than this.
BATCH_SIZE = 2 << 20
SQLITE_HEADER = b"SQLite format 3\0"


class Merged(Struct):
    # Those that gained something.
    sessions: set[str] = set()
    observations: int = 0
    # Those passed over because they were forgotten here.
    forgotten: set[str] = set()
    damaged: list[Path] = []


def merge(store: Store, paths: Iterable[Path], settings: Settings) -> Merged:
    """Each path is a store, an archive, or a folder of archives."""
    merger = _Merger(store, settings)
    for path in [file for named in paths for file in _files_at(named, store)]:
        with path.open("rb") as file:
            is_store = file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
        source = OtherStore(path) if is_store else Archive(path)
        with closing(source):
            for batch in _batches(source.entries()):
                with store.transaction():
                    merger.take(batch)
        if source.damaged:
            merger.result.damaged.append(path)
    return merger.result


def salvage(store: Store, path: Path) -> bool:
    """Fills an empty store from its corrupt forerunner, offsets and delivery records too. True if nothing was lost."""
    try:
        with closing(OtherStore(path)) as other:
            copy_all(store, other)
    except UserError:
        log.warning("Nothing of %s can be read. The transcripts that are still there are read again.", path)
        return False
    return not other.damaged


def _files_at(path: Path, store: Store) -> list[Path]:
    if path.is_dir():
        if archives := sorted(path.glob(f"*{SUFFIX}")):
            return archives
        raise UserError(f"The folder {path} holds no archive (*{SUFFIX}). For a store, name its {store.path.name}.")
    if not path.is_file():
        raise UserError(f"There is no file {path}. Name another machine's {store.path.name}, or an archive.")
    if path.samefile(store.path):
        raise UserError(f"{path} is this machine's own store. Name another one.")
    return [path]


def _batches(entries: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        size += size_of(entry.observation) if entry.observation else 2000
        if size >= BATCH_SIZE:
            yield batch
            batch, size = [], 0
    yield batch


def _turn_id(entry: Record) -> str:
    inside = entry.observation or entry.launch
    return inside.turn_id if inside else entry.turn.id if entry.turn else ""


def _has_text(observation: Observation) -> bool:
    return bool(observation.input or observation.output or observation.thinking)


class _Merger:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self.result = store, Merged()
        self._redactor = settings.redactor()
        self._prices = settings.price_list()
        # By session: the masking that its text went through at the source.
        self._maskings: dict[str, str] = {}
        # By session: what the batch changes of ours.
        self._changed: dict[str, Session] = {}

    def take(self, batch: list[Record]) -> None:
        self.result.forgotten.update(
            id for id in {e.session_id for e in batch} if reading.is_forgotten(self._store, id)
        )
        # There, a fork may hold what was forgotten here.
        forgotten_turns = archive.forgotten_among(self._store, set(map(_turn_id, batch)))
        observations = []
        for entry in batch:
            if entry.session_id in self.result.forgotten:
                continue
            if _turn_id(entry) in forgotten_turns:
                self._drop_title(entry.session_id)
            elif entry.session:
                self._take_session(entry.session)
            elif entry.turn:
                self._take_turn(entry.turn)
            elif entry.launch:
                self._take_launch(entry.session_id, entry.launch)
            elif entry.observation:
                observations.append((entry.session_id, entry.observation))
        self._take_observations(observations)
        for session in self._changed.values():
            sessions.save_session(self._store, session)
        self.result.sessions.update(self._changed)
        self._changed = {}

    def _changing(self, session_id: str) -> Session:
        if session_id not in self._changed:
            stored = sessions.get_session(self._store, session_id)
            self._changed[session_id] = stored or Session(session_id, masking=self._redactor.fingerprint)
        return self._changed[session_id]

    def _take_session(self, theirs: Session) -> None:
        self._maskings[theirs.id] = theirs.masking
        stored = sessions.get_session(self._store, theirs.id)
        if stored and (stored.end_ms, stored.changed_ms) >= (theirs.end_ms, theirs.changed_ms):
            return
        ours, mask = self._changing(theirs.id), self._redactor.mask
        ours.cwd, ours.project = ours.cwd or theirs.cwd, ours.project or mask(theirs.project)
        ours.host, ours.opted_out = ours.host or theirs.host, ours.opted_out or theirs.opted_out
        ours.title, ours.branch = mask(theirs.title) or ours.title, mask(theirs.branch) or ours.branch
        ours.start_ms = min(ours.start_ms or theirs.start_ms, theirs.start_ms or ours.start_ms)
        ours.end_ms, ours.changed_ms = theirs.end_ms, max(ours.changed_ms, theirs.changed_ms)
        if not reading.stamps_of(self._store, theirs.id):
            # Nothing here would ever see it stop working.
            ours.activity = "idle" if theirs.activity in ("working", "waiting") else theirs.activity

    def _drop_title(self, session_id: str) -> None:
        """A fork is named after the first prompt that it copied."""
        session = self._changed.get(session_id) or sessions.get_session(self._store, session_id)
        if session and session.title and not reading.stamps_of(self._store, session_id):
            self._changing(session_id).title = ""

    def _take_turn(self, theirs: Turn) -> None:
        ours = sessions.get_turn(self._store, theirs.id)
        linked = ours and theirs.root_id and not ours.root_id
        if ours and not linked and (ours.closed or not theirs.closed):
            return
        # A subagent stays with the turn that launched it, which a fork may own here.
        kin = ours or sessions.get_turn(self._store, theirs.root_id) or theirs
        owner, mask = self._changing(kin.session_id).id, self._redactor.mask
        turn = replace(theirs, session_id=owner, name=mask(theirs.name), branch=mask(theirs.branch))
        sessions.save_observations(self._store, owner, [turn], [], self._prices)
        if linked:
            sessions.save_link(self._store, turn)

    def _take_launch(self, session_id: str, launch: Launch) -> None:
        end_ms = archive.launch_end(self._store, launch.id)
        if end_ms is None or (launch.end_ms and not end_ms):
            sessions.save_launches(self._store, session_id, [launch])

    def _take_observations(self, observations: list[tuple[str, Observation]]) -> None:
        held = archive.held_observations(self._store, (one.id for _, one in observations))
        # History that a fork copied stays with the session that has it here.
        owners = archive.turn_owners(self._store, {one.turn_id for _, one in observations})
        newer, restored = defaultdict(list), []
        for session_id, theirs in observations:
            ours, owner = held.get(theirs.id), owners.get(theirs.turn_id, session_id)
            is_newer = ours is None or ours.is_behind(theirs)
            restores = ours is not None and not ours.has_text and _has_text(theirs)
            if is_newer:
                newer[owner].append(theirs)
            if restores:
                restored.append(theirs)
            if is_newer or restores:
                self._mask(theirs, self._maskings.get(session_id, ""), self._changing(owner))
                self.result.observations += 1
        for owner, some in newer.items():
            sessions.save_observations(self._store, owner, [], some, self._prices)
        if restored:
            archive.restore_text(self._store, restored)

    def _mask(self, observation: Observation, their_masking: str, session: Session) -> None:
        if their_masking != self._redactor.fingerprint:
            mask_observation(observation, self._redactor)
        if session.masking not in (their_masking, self._redactor.fingerprint):
            session.masking = ""
