"""Reads to the end and stops: files, files in a process of their own, or standard input."""

from __future__ import annotations

import gc
import logging
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Empty, Queue
from typing import TYPE_CHECKING, Self

from msgspec import Struct

from cc_langfuse.errors import UserError
from cc_langfuse.model import Scope
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError

if TYPE_CHECKING:
    from cc_langfuse.ingest.reader import Reader
    from cc_langfuse.turns.closing import Mode

OnProgress = Callable[[int, int], None]
"""Given the bytes read and the bytes to read, whenever the store has changed."""

QUEUED_LINES = 100
TICK_S = 0.1
GC_EVERY = 20_000


class Read(Struct):
    sessions: int
    # What this run added.
    turns: int
    open_turns: int
    damaged_lines: int
    unknown_rows: int
    problems: list[str]


def read_files(settings: Settings, scope: Scope, mode: Mode, on_progress: OnProgress, stop: threading.Event) -> Read:
    from cc_langfuse.ingest.reader import Reader

    with Store(settings.store_path) as store:
        return _read_to_end(Reader(store, settings, scope, mode), on_progress, stop)


def read_pipe(settings: Settings, scope: Scope, _: Mode, on_progress: OnProgress, stop: threading.Event) -> Read:
    from cc_langfuse.ingest.reader import Reader
    from cc_langfuse.ingest.standard_input import StandardInput

    batches: Queue[list[bytes | None]] = Queue(QUEUED_LINES)
    threading.Thread(target=_queue_lines, args=(batches,), daemon=True).start()
    with Store(settings.store_path) as store:
        reader = Reader(store, settings, scope)
        pipe, is_open = StandardInput(reader, scope.transcripts[0]), True
        while is_open and not stop.is_set():
            taken = []
            with suppress(Empty):
                taken.append(batches.get(timeout=TICK_S))
                taken += [batches.get_nowait() for _ in range(batches.qsize())]
            is_open = [] not in taken
            if lines := [line for batch in taken for line in batch]:
                pipe.feed(lines)
            reader.notice(reader.sources.of_named(), live=True)
            if reader.step() or lines:
                on_progress(0, 0)
        if not (pipe.session_id or is_open):
            raise UserError(
                "Standard input held no Claude Code output. "
                "Pipe in `claude -p ... --output-format stream-json --verbose`, or its `json` output."
            )
        # Nothing more can come of the run, whether it ended or was killed.
        reader.context.mode = "finalize"
        return _read_to_end(reader, on_progress, stop)


def _queue_lines(batches: Queue[list[bytes | None]]) -> None:
    from cc_langfuse.transcripts.piped import piped_lines

    # Not `sys.stdin`: Python cannot shut down while a thread waits inside that one.
    with suppress(OSError), open(0, "rb", closefd=False) as pipe:
        for line in piped_lines(pipe):
            batches.put([line])
    batches.put([])


def _read_to_end(reader: Reader, on_progress: OnProgress, stop: threading.Event) -> Read:
    from cc_langfuse.daemon.upkeep import analyse

    def carry_on() -> bool:
        on_progress(reader.tally.bytes_read, reader.bytes_found)
        return not stop.is_set()

    # Reading makes many objects and few cycles.
    gc.set_threshold(GC_EVERY)
    reader.catch_up(carry_on)
    while not (stop.is_set() or analyse(reader.context.store, reader.context.settings, TICK_S)):
        pass
    tally = reader.tally
    problems = list(tally.problems.values())
    return Read(
        len(reader.sessions), tally.turns, reader.open_turns(), tally.damaged_lines, tally.unknown_rows, problems
    )


class ReadingProcess:
    """`read_files` in a child process. Make it before any thread starts and while no store is open."""

    def __init__(self, settings: Settings, scope: Scope, mode: Mode) -> None:
        context = (
            multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
        )
        self._messages, to_parent = context.Pipe(duplex=False)
        arguments = (settings, scope, mode, to_parent, self._messages)
        self._process = context.Process(target=_child, args=arguments, daemon=True)
        self._process.start()
        to_parent.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        # It only ever commits whole slices, so it can be ended anywhere.
        self._process.kill()
        self._process.join()

    def follow(self, on_progress: OnProgress, stop: threading.Event) -> Read:
        while not stop.is_set():
            if not self._messages.poll(TICK_S):
                continue
            try:
                kind, *values = self._messages.recv()
            except EOFError:
                raise UserError("Reading ended unexpectedly; memory may have run out. Run again to go on.") from None
            if kind == "progress":
                on_progress(*values)
            elif kind == "log":
                logging.getLogger(__name__).log(values[0], "%s", values[1])
            elif isinstance(values[0], Read):
                return values[0]
            else:
                raise values[0]
        return Read(0, 0, 0, 0, 0, [])


class _ToParent(logging.Handler):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self._connection.send(("log", record.levelno, self.format(record)))


def _child(settings: Settings, scope: Scope, mode: Mode, to_parent: Connection, parents_end: Connection) -> None:
    # With this end closed, the next message fails if the parent was killed, and we end too.
    parents_end.close()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logger = logging.getLogger("cc_langfuse")
    logger.handlers, logger.propagate = [_ToParent(to_parent)], False
    logger.setLevel(logging.DEBUG if settings.debug else logging.INFO)
    with suppress(BrokenPipeError):
        try:
            result: object = read_files(
                settings, scope, mode, lambda *done: to_parent.send(("progress", *done)), threading.Event()
            )
        except (UserError, StoreError) as error:
            result = error
        to_parent.send(("result", result))
