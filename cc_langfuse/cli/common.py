"""What all commands share: their settings, the store, and ways to print."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import click
import msgspec

from cc_langfuse.cli.options import ENV_FILE, FLAGS
from cc_langfuse.daemon.catch_up import catch_up
from cc_langfuse.errors import UserError
from cc_langfuse.figures import printable
from cc_langfuse.settings import Settings, load_settings
from cc_langfuse.store.database import Store, StoreError, explain, is_corrupt, note_corrupt

if TYPE_CHECKING:
    from rich.progress import Progress

# Less than this is read before a bar could be seen.
SHOWN_FROM_BYTES = 5_000_000


def settings_for(**flags: str) -> Settings:
    """The settings in force, with the flags that were given. `flags` adds to them, by variable name."""
    noted = click.get_current_context().meta
    return load_settings(
        noted.get(FLAGS, {}) | {name: text for name, text in flags.items() if text}, noted.get(ENV_FILE)
    )


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store as it is. A failure of SQLite inside the block becomes a message with its fix."""

    try:
        with Store(settings.store_path) as store:
            yield store
    except StoreError as error:
        if is_corrupt(error):
            note_corrupt(settings.store_path)
        raise UserError(explain(error, settings.store_path)) from error


@contextmanager
def current_store(settings: Settings) -> Iterator[Store]:
    """The store, with all that the watched folders hold and today's prices. Nothing is sent."""

    with open_store(settings) as store:
        catch_up(store, settings)
        yield store


def print_json(value: object) -> None:

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)) + b"\n")


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)), flush=True)


class ProgressBar:
    """Draws only on a terminal, and leaves nothing behind."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def show(self, done: int, total: int) -> None:
        if self._progress is None:
            if total < SHOWN_FROM_BYTES or not sys.stderr.isatty():
                return
            self._progress = _start()
        self._progress.update(self._progress.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()


def _start() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading transcripts", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    progress = Progress(*columns, console=Console(stderr=True), transient=True)
    progress.add_task("")
    progress.start()
    return progress
