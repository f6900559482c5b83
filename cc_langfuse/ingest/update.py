"""One session inside one transaction: its files' new rows, their offsets and what they gave are stored together."""

from __future__ import annotations

import logging
import time
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.errors import UserError
from cc_langfuse.model import Labels, Scope, Session, Turn, stable_id
from cc_langfuse.pricing import LookUp
from cc_langfuse.projects import opts_out, project_name
from cc_langfuse.settings import Settings
from cc_langfuse.store import reading, sessions
from cc_langfuse.store.database import Store
from cc_langfuse.store.reading import FileRecord, HookRun, run_at
from cc_langfuse.store.sessions import folder_host
from cc_langfuse.transcripts import layout
from cc_langfuse.transcripts.chunks import DecodedChunk, next_chunk
from cc_langfuse.transcripts.decoder import Decoder
from cc_langfuse.transcripts.layout import Location, Parts, stamp_of
from cc_langfuse.transcripts.processes import Processes
from cc_langfuse.transcripts.tail import MAX_LINE_BYTES, Position
from cc_langfuse.turns.assembler import Assembler
from cc_langfuse.turns.closing import Mode
from cc_langfuse.turns.state import Changes, FileState, Thread

decode_state = msgspec.msgpack.Decoder(FileState).decode
encode_state = msgspec.msgpack.Encoder().encode
log = logging.getLogger(__name__)
# File times come from a coarser clock than ours.
FILE_CLOCK_LAG_NS = 20_000_000
# A large one-off import logs the rest only when debugging.
LISTED_DISCOVERIES = 100
TITLE_CHARS = 80


class OpenFile(Struct, gc=False):
    record: FileRecord
    state: FileState
    location: Location
    # The record as it is in the store, if it is there.
    stored: FileRecord | None

    @property
    def is_main(self) -> bool:
        return self.location.role == "main"


def opened(record: FileRecord) -> OpenFile:
    location = layout.locate(record.path)
    state = decode_state(record.state) if record.state else FileState(Thread(location.agent_id))
    return OpenFile(record, state, location, replace(record))


def position_of(record: FileRecord | None) -> Position:
    return Position(record.offset, record.checksum, bool(record.in_long_line)) if record else Position()


class Tally(Struct):
    """What this run has read."""

    bytes_read: int = 0
    turns: int = 0
    damaged_lines: int = 0
    unknown_rows: int = 0
    # Why a file or folder could not be read, by path.
    problems: dict[str, str] = {}

    def report(self, path: str, problem: str) -> None:
        if self.problems.get(path) != problem:
            self.problems[path] = problem
            log.warning("%s", problem)

    def unreadable(self, path: str, error: OSError) -> None:
        self.report(
            path, f"Cannot read {path}: {error.strerror}. Make it readable; it is then read from where we were."
        )


class Context:
    def __init__(self, store: Store, settings: Settings, scope: Scope, mode: Mode, public_prices: LookUp) -> None:
        self._public_prices = public_prices
        self.store, self.settings, self.scope, self.mode = store, settings, scope, mode
        self.redactor = settings.redactor()
        self.decoder = Decoder(self.redactor)
        self.processes = Processes()
        self.parts = Parts(self.is_watched)
        self.tally = Tally()
        self.labels = Labels(
            settings.user_id, settings.environment, settings.release, settings.task_id, settings.tags, settings.metadata
        )
        self._prices_stamp = stamp_of(str(settings.prices))
        self.prices = self.settings.price_list(self._public_prices)
        # By the monotonic clock, which neither jumps nor counts the time that a laptop sleeps.
        self._grew_at: dict[str, float] = {}
        self._discovered = 0
        self._opt_outs: dict[str, tuple[int, bool]] = {}

    def reload_prices(self) -> bool:
        """Whether the user's table changed."""
        stamp = stamp_of(str(self.settings.prices))
        if stamp == self._prices_stamp:
            return False
        self._prices_stamp = stamp
        try:
            self.prices = self.settings.price_list(self._public_prices)
        except UserError as error:
            log.warning("%s The prices from before stay in force.", error)
        return True

    def is_watched(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self.scope.folders))

    def note_discovery(self, path: str) -> None:
        self._discovered += 1
        listed = self.mode == "watch" or self._discovered <= LISTED_DISCOVERIES
        log.log(logging.INFO if listed else logging.DEBUG, "discovered new transcript %s", path)

    def note_growth(self, path: str) -> None:
        if path in self._grew_at:
            self._grew_at[path] = time.monotonic()

    def quiet_s(self, path: str, mtime_ns: int) -> float:
        """The file's own time counts only at first sight; from then on we go by what we see."""
        now = time.monotonic()
        return now - self._grew_at.setdefault(path, now - max(0.0, time.time() - mtime_ns / 1e9))

    def forget_file(self, path: str) -> None:
        self._grew_at.pop(path, None)

    def opts_out(self, cwd: str, written_ns: int) -> bool:
        """An earlier answer serves only for rows that were written before it."""
        cached = self._opt_outs.get(cwd)
        if cached is None or written_ns + FILE_CLOCK_LAG_NS >= cached[0]:
            cached = self._opt_outs[cwd] = (time.time_ns(), opts_out(cwd))
        return cached[1]


class StoredHistory:
    def __init__(self, context: Context, session_id: str, *, has_stream: bool) -> None:
        """`has_stream` is whether the session has rows from the printed output of a run."""
        self._context, self._store, self._has_stream = context, context.store, has_stream
        self._followed = {session_id: False}
        self.session_id = session_id
        self.reading: OpenFile | None = None
        self.fallback_ms = 0

    def turn(self, turn_id: str) -> Turn | None:
        return sessions.get_turn(self._store, turn_id)

    def last_number(self, agent_id: str) -> int:
        return reading.last_turn_number(self._store, self.session_id, agent_id)

    def is_copy(self, observation_id: str, at_ms: int) -> bool:
        if reading.session_holding(self._store, observation_id) not in (None, self.session_id):
            return True
        agent_id = self.reading.location.agent_id if self.reading else ""
        if layout.helper_type(agent_id):
            return reading.agent_holding(self._store, observation_id) not in (None, agent_id)
        reading_transcript = self.reading is not None and self.reading.record.role != "stream"
        return self._has_stream and reading_transcript and reading.streamed_at(self._store, self.session_id, at_ms)

    def is_followed(self, session_id: str) -> bool:
        if session_id not in self._followed:
            paths = [record.path for record in reading.main_files(self._store, session_id)]
            self._followed[session_id] = any(map(layout.stamp_of, filter(self._context.is_watched, paths)))
        return self._followed[session_id]

    def call_in(self, turn_id: str, message_id: str) -> str | None:
        return reading.call_in(self._store, turn_id, message_id)

    def has_own_file(self, agent_id: str) -> bool:
        return self.reading is not None and layout.has_agent_file(self.reading.location.base, agent_id)


class SessionUpdate:
    def __init__(self, context: Context, session_id: str) -> None:
        self.context, self.store, self.session_id = context, context.store, session_id
        self._stored = sessions.get_session(self.store, session_id)
        masking = context.redactor.fingerprint
        self.session = replace(self._stored) if self._stored else Session(session_id, masking=masking)
        self.files = {record.path: opened(record) for record in reading.main_files(self.store, session_id)}
        self.changes = Changes()
        self.changed = False
        has_stream = any(file.record.role == "stream" for file in self.files.values())
        self.history = StoredHistory(context, session_id, has_stream=has_stream)

    @cached_property
    def run(self) -> HookRun | None:
        return run_at(self.store, self.session_id)

    def file(self, path: str) -> OpenFile:
        if path not in self.files:
            if record := reading.get_file(self.store, path):
                self.files[path] = opened(record)
            else:
                self.context.note_discovery(path)
                location = layout.locate(path)
                record = FileRecord(path, self.session_id, location.role)
                self.files[path] = OpenFile(record, FileState(Thread(location.agent_id)), location, None)
        return self.files[path]

    def open_unsettled(self) -> None:
        for record in reading.unsettled_companions(self.store, self.session_id):
            if record.path not in self.files:
                self.files[record.path] = opened(record)

    def read(self, path: str, chunk: DecodedChunk | None = None) -> bool:
        """Takes in the file's next chunk, and says whether that was its last."""
        file = self.file(path)
        start = position_of(file.record)
        if chunk is None or chunk.start != start:
            try:
                chunk = next_chunk(self.context.decoder, path, start)
            except FileNotFoundError:
                return True
            except OSError as error:
                self.context.tally.unreadable(path, error)
                return True
        self.context.tally.problems.pop(path, None)
        if chunk.read.restarted:
            self._start_over(file)
        elif chunk.length and not start.offset and file.location.role == "agent":
            self._go_on_from_earlier_part(file)
        self._advance(file, chunk)
        if chunk.decoded.from_stream and file.is_main:
            file.record.role = "stream"
        if chunk.decoded.rows and not self._has_better_source(file, chunk):
            self._assemble(file, chunk)
        return chunk.read.at_end

    def read_to_end(self, path: str) -> None:
        while not self.read(path):
            pass

    def is_foreign(self, path: str) -> bool:
        """Whether a file in a session's folder belongs to another session than this."""
        if record := reading.get_file(self.store, path):
            return record.session_id != self.session_id
        return layout.locate(self.context.parts.origin(path)).session_id not in ("", self.session_id)

    def flush(self) -> None:
        """Writes what has been assembled, so that queries see it."""
        changes, session = self.changes, self.session
        if not (changes.observations or changes.turns or changes.launches):
            return
        for turn in changes.turns.values():
            if not (turn.agent_id or turn.root_id):
                self.start_trace(turn)
        observations = changes.observations.values()
        sessions.save_observations(
            self.store, self.session_id, changes.turns.values(), observations, self.context.prices
        )
        if changes.launches:
            sessions.save_launches(self.store, self.session_id, changes.launches.values())
        if observations:
            first_ms = min([one.start_ms for one in observations])
            session.start_ms = min(session.start_ms or first_ms, first_ms)
            session.end_ms = max(session.end_ms, *[one.end_ms for one in observations])
        if not session.title:
            prompt = next((one.subject for one in observations if one.kind == "prompt"), "")
            session.title = " ".join(prompt[: TITLE_CHARS * 4].split())[:TITLE_CHARS]
        self.changes, self.changed = Changes(), True

    def start_trace(self, turn: Turn) -> None:
        settings, named = self.context.settings, self.context.scope.transcripts
        turn.root_id, turn.trace_id, turn.parent_id = turn.id, stable_id(f"trace {turn.id}", 32), ""
        turn.labels = self.context.labels
        if self.run and (run := run_at(self.store, self.session_id, turn.start_ms)) and run.task_id:
            turn.labels = replace(turn.labels, task_id=run.task_id)
        if len(named) == 1 and named[0] in self.files:
            if settings.traceparent:
                turn.trace_id, turn.parent_id = settings.traceparent
            elif settings.trace_seed and not turn.agent_id:
                turn.trace_id = stable_id(f"{settings.trace_seed}:{turn.number}", 32)
        if self.history.reading and self.history.reading.record.role == "stream" and not turn.agent_id:
            turn.link = reading.FROM_STREAM
        self.context.tally.turns += 1

    def save(self) -> None:
        self.flush()
        for file in self.files.values():
            file.state.shed_stored_text()
            file.record.state, file.record.unsettled = encode_state(file.state), int(file.state.unsettled)
        reading.save_files(self.store, [file.record for file in self.files.values() if file.record != file.stored])
        # A new file can bring the session into a run's scope.
        self.changed |= self._stored is not None and not all(file.stored for file in self.files.values())
        if self.changed or (self._stored and self.session != self._stored):
            sessions.save_session(self.store, self.session)

    def _go_on_from_earlier_part(self, file: OpenFile) -> None:
        path = self.context.parts.before(file.record.path)
        if path and not self.is_foreign(path):
            self.read_to_end(path)
            earlier = self.file(path).state
            file.state, earlier.unlinked = decode_state(encode_state(earlier)), []

    def _start_over(self, file: OpenFile) -> None:
        """Ids come from the rows, so reading a file again adds only what is new in it."""
        log.info("%s was truncated or rewritten; reading it again", file.record.path)
        old, file.state = file.state, FileState(Thread(file.location.agent_id))
        held = [one.id for thread in old.threads() for one in thread.observations() if not one.final]
        file.state.stale, file.state.stale_revision = old.stale + held, self.store.revision
        file.state.unlinked, file.state.side_calls = old.unlinked, old.side_calls
        file.record.damaged_lines = file.record.unknown_rows = 0

    def _advance(self, file: OpenFile, chunk: DecodedChunk) -> None:
        record, read, decoded, tally = file.record, chunk.read, chunk.decoded, self.context.tally
        if read.size != record.size or chunk.length:
            self.context.note_growth(record.path)
        record.offset, record.checksum = read.position.offset, read.position.checksum
        record.in_long_line, record.mtime_ns = int(read.position.in_long_line), read.mtime_ns
        record.size = read.size if read.at_end else -1
        if read.skipped_line:
            log.warning("Skipped a line of over %d MB in %s", MAX_LINE_BYTES // 10**6, record.path)
        elif decoded.damaged_lines:
            log.warning("%d damaged line(s) in %s; their whole rows were kept", decoded.damaged_lines, record.path)
        record.damaged_lines += decoded.damaged_lines
        record.unknown_rows += len(decoded.unknown_types)
        tally.bytes_read += chunk.length
        tally.damaged_lines += decoded.damaged_lines
        tally.unknown_rows += len(decoded.unknown_types)
        self.session.changed_ms = max(self.session.changed_ms, read.mtime_ns // 10**6)

    def _has_better_source(self, file: OpenFile, chunk: DecodedChunk) -> bool:
        """Printed output is passed over where the transcript has the run: only that has prompts and true usage."""
        if file.record.role != "stream" or file.state.thread.turn:
            return False
        first_ms = next((row.at_ms for row in chunk.decoded.rows if row.at_ms), 0)
        transcripts = [other for other in self.files.values() if other.record.role == "main"]
        # The closing row is printed a moment after the transcript's last.
        return any(
            one.state.thread.last_ms + 2000 >= first_ms or layout.stamp_of(one.record.path) for one in transcripts
        )

    def _assemble(self, file: OpenFile, chunk: DecodedChunk) -> None:
        context, session, state = self.context, self.session, file.state
        self.history.reading, self.history.fallback_ms, self.changed = file, chunk.read.mtime_ns // 10**6, True
        state.forked |= chunk.decoded.forked
        stale_before = len(state.stale)
        assembler = Assembler(state, self.history, self.changes, from_stream=file.record.role == "stream")
        assembler.feed(chunk.decoded.rows)
        if assembler.cwd and (not session.cwd or (file.is_main and not chunk.start.offset)):
            session.cwd, session.project = assembler.cwd, context.redactor.mask(project_name(assembler.cwd))[:100]
        if file.is_main:
            session.title, session.branch = assembler.title or session.title, state.branch
        session.host = (
            session.host or folder_host(file.record.path, context.settings.folder_hosts) or context.settings.host
        )
        session.opted_out = context.opts_out(session.cwd, chunk.read.mtime_ns)
        if session.masking != context.redactor.fingerprint:
            session.masking = ""
        self.flush()
        if len(state.stale) > stale_before:
            state.stale_revision = self.store.revision
