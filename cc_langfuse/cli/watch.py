"""`cc-langfuse` without a command: checks what the watcher was asked to do, runs it, and says what came of it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from msgspec import Struct

from cc_langfuse.cli.common import migration_bar, reading_bar, settings_for
from cc_langfuse.daemon.once import Result, run_once
from cc_langfuse.daemon.watcher import Watcher
from cc_langfuse.errors import UserError
from cc_langfuse.figures import plural
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import STANDARD_INPUT, Scope
from cc_langfuse.settings import Settings, parsers
from cc_langfuse.settings.endpoint import require_endpoint
from cc_langfuse.turns.closing import Mode

HOW_TO_CONNECT = (
    "Nothing is sent. To connect Langfuse, run `cc-langfuse init`, "
    "or set LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and TRACE_TO_LANGFUSE=true."
)
IDS_STAY = (
    "Nothing new was recorded or sent, so the trace seed or traceparent had no effect: a turn keeps the trace id "
    "that it was first sent with. A new --state-dir starts afresh."
)


class Request(Struct):
    transcripts: tuple[str, ...]
    named_folders: bool
    no_watch: bool
    once: bool
    finalize: bool

    @property
    def piped(self) -> bool:
        return "-" in self.transcripts


def start(request: Request) -> None:
    try:
        settings = settings_for()
        scope = _scope(settings, request)
        if request.once or request.piped:
            _once(settings, scope, request)
        else:
            _daemon(settings, scope)
    except UserError:
        if request.piped and not sys.stdin.isatty():
            # Closing the pipe would kill the Claude Code run that writes to it.
            with suppress(OSError):
                while os.read(0, 1 << 20):
                    pass
        raise


def _scope(settings: Settings, request: Request) -> Scope:
    if (settings.trace_seed or settings.traceparent) and len(request.transcripts) != 1:
        name = "CC_LANGFUSE_TRACEPARENT" if settings.traceparent else "CC_LANGFUSE_TRACE_SEED"
        raise UserError(f"{name} is for one session, so it needs exactly one --transcript. Name one, or unset it.")
    if request.piped:
        if len(request.transcripts) > 1 or request.named_folders:
            raise UserError("`--transcript -` reads standard input alone. Leave out the other transcripts and folders.")
        return Scope(transcripts=(STANDARD_INPUT + os.urandom(8).hex(),))
    if request.finalize and not request.once:
        raise UserError("--finalize closes turns at the end of a single run. Add --once.")
    if request.no_watch and not (request.transcripts or request.once):
        raise UserError("--no-watch leaves nothing to follow. Name a --transcript, or add --once.")
    transcripts = tuple(dict.fromkeys(str(parsers.path(name)) for name in request.transcripts))
    folders = () if request.no_watch and transcripts else settings.watch_dirs
    for path in transcripts:
        if os.path.isdir(path):
            raise UserError(f"{path} is a folder, not a transcript. Name a file, or use --watch-dir.")
        if not os.path.isfile(path) and (request.once or os.path.exists(path)):
            raise UserError(f"The transcript {path} does not exist, or is not a file. Check the path.")
    for folder in folders:
        if folder.is_file():
            raise UserError(f"{folder} is a file, not a folder to watch. Name a folder, or use --transcript.")
        if request.once and request.named_folders and not folder.exists():
            raise UserError(f"The folder {folder} does not exist. Check --watch-dir.")
    return Scope(folders, transcripts, whole_folders=request.once and request.named_folders)


def _once(settings: Settings, scope: Scope, request: Request) -> None:
    with migration_bar() as migration, reading_bar() as reading:

        def show_reading(done: int, total: int) -> None:
            migration.close()
            reading.show(done, total)

        mode: Mode = "finalize" if request.finalize else "once"
        result = run_once(settings, scope, mode, on_migration=migration.show, on_reading=show_reading)
    sent, problems = result.sent, list(result.read.problems.values())[:3]
    print(_summary(result, scope))
    for note in sent.notes if sent else [HOW_TO_CONNECT]:
        print(note, file=sys.stderr)
    if (settings.trace_seed or settings.traceparent) and not (result.read.turns or (sent and sent.delivered)):
        print(IDS_STAY, file=sys.stderr)
    if sent and sent.problem:
        problems.append(sent.problem)
    if result.stopped:
        problems.append("Stopped before the end.")
    if problems:
        raise UserError(" ".join(problems))


def _summary(result: Result, scope: Scope) -> str:
    read, sent = result.read, result.sent
    parts = [f"{_found(result.sessions, scope)}: {plural(read.turns, 'new turn')} recorded"]
    if sent:
        parts.append(f"{plural(sent.delivered, 'span')} sent")
    if sent and sent.waiting:
        parts.append(f"{sent.waiting:,} waiting")
    if result.open_turns:
        parts.append(f"{plural(result.open_turns, 'turn')} still open (--finalize closes them)")
    if read.damaged_lines:
        parts.append(plural(read.damaged_lines, "damaged line"))
    if read.unknown_rows:
        parts.append(f"{plural(read.unknown_rows, 'unknown row')} skipped")
    return ", ".join(parts) + "."


def _daemon(settings: Settings, scope: Scope) -> None:

    def show_progress(reader: Reader) -> None:
        migration.close()
        bar.show(reader.tally.bytes_read, reader.bytes_found)
        if reader.has_backlog:
            return
        bar.close()
        waits = "Watching for more" if reader.sessions else "Waiting for Claude Code to write one"
        print(f"{_found(len(reader.sessions), scope)}. {waits}; Ctrl-C stops.")
        print(f"Sending to {require_endpoint(settings).host}." if settings.trace else HOW_TO_CONNECT, flush=True)

    def show_link(link: str) -> None:
        migration.close()
        _print_link(link)

    with migration_bar() as migration, reading_bar() as bar:
        Watcher(settings, scope, show_link).run(migration.show, show_progress)


def _print_link(link: str) -> None:
    """The link holds the page's token, and other users may be able to read systemd's journal."""
    output = os.fstat(sys.stdout.fileno())
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"
    print(f"Page: {'run `cc-langfuse open`' if to_journal else link}", flush=True)


def _found(sessions: int, scope: Scope) -> str:
    places = ["standard input" if path.startswith(STANDARD_INPUT) else path for path in scope.transcripts]
    return f"Found {plural(sessions, 'session')} in {', '.join([*places, *map(str, scope.folders)])}"
