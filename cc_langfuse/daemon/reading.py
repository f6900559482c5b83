"""Reads files, or standard input, to the end and stops."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Queue
from typing import TYPE_CHECKING

from msgspec import Struct

from cc_langfuse.errors import UserError
from cc_langfuse.model import Scope
from cc_langfuse.pricing import LookUp, public_listing
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store

if TYPE_CHECKING:
    from cc_langfuse.ingest.reader import Reader
    from cc_langfuse.turns.closing import Mode

OnProgress = Callable[[int, int], None]
"""Given the bytes read and the bytes to read, whenever the store has changed."""

QUEUED_LINES = 100
TICK_S = 0.1


class Read(Struct):
    sessions: int
    # What this run added.
    turns: int
    open_turns: int
    damaged_lines: int
    unknown_rows: int
    problems: list[str]


def read_files(
    settings: Settings,
    scope: Scope,
    mode: Mode,
    on_progress: OnProgress,
    stop: threading.Event,
    public_prices: LookUp = public_listing,
) -> Read:
    from cc_langfuse.ingest.reader import Reader

    with Store(settings.store_path) as store:
        if settings.trace:
            store.leave_checkpoints_to_others()
        return _read_to_end(Reader(store, settings, scope, mode, public_prices), on_progress, stop)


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
    from cc_langfuse.transcripts.tail import piped_lines

    # Not `sys.stdin`: Python cannot shut down while a thread waits inside that one.
    with suppress(OSError), open(0, "rb", closefd=False) as pipe:
        for line in piped_lines(pipe):
            batches.put([line])
    batches.put([])


def _read_to_end(reader: Reader, on_progress: OnProgress, stop: threading.Event) -> Read:
    def carry_on() -> bool:
        on_progress(reader.tally.bytes_read, reader.bytes_found)
        return not stop.is_set()

    reader.catch_up(carry_on)
    tally = reader.tally
    problems = list(tally.problems.values())
    return Read(
        len(reader.sessions), tally.turns, reader.open_turns(), tally.damaged_lines, tally.unknown_rows, problems
    )
