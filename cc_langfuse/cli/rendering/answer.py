"""What the report commands share: the store and the selection, and the choice between JSON, text and nothing."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import typer

from cc_langfuse.cli.common import current_store, print_json, settings_for
from cc_langfuse.cli.rendering.layout import sentence, write
from cc_langfuse.daemon.lock import running_pid
from cc_langfuse.errors import UserError
from cc_langfuse.findings.analyser import has_other_thresholds, refresh_findings
from cc_langfuse.reports.selection import Selection, select
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import has_sessions, projects

Row = TypeVar("Row")
DEFAULT_ROWS = 50


class Answer:
    def __init__(self, settings: Settings, store: Store, selection: Selection, as_json: bool, limit: int | None):
        self._settings, self.store, self.selection, self._as_json = settings, store, selection, as_json
        # A script that asks for JSON expects all of it.
        self.limit = limit if limit is not None else 0 if as_json else DEFAULT_ROWS
        self._cut_short = False

    @property
    def rows_to_fetch(self) -> int:
        """One more than will show, which tells whether there are more."""
        return self.limit and self.limit + 1

    def first(self, rows: list[Row]) -> list[Row]:
        self._cut_short |= 0 < self.limit < len(rows)
        return rows[: self.limit or None]

    def give(self, result: object, lines: Callable[[], Iterable[str]], nothing: str = "") -> None:
        """`nothing` stands in for the lines when there is nothing to show."""
        if self._as_json:
            print_json(result)
        else:
            write(sentence(self._why(nothing)) if nothing else lines())
        if self._cut_short:
            sys.stdout.flush()
            print(f"There are more than these {self.limit:,}; --limit 0 shows all.", file=sys.stderr)

    def give_rows(self, rows: list[Row], lines: Callable[[list[Row]], Iterable[str]], nothing: str) -> None:
        shown = self.first(rows)
        self.give(shown, lambda: lines(shown), "" if rows else nothing)

    def _why(self, nothing: str) -> str:
        if not has_sessions(self.store):
            folders = ", ".join(map(str, self._settings.watch_dirs))
            return (
                f"No sessions yet: there are no transcripts in {folders}. Use Claude Code and ask again, "
                "or read another folder with `cc-langfuse --once --watch-dir DIR`."
            )
        if not has_sessions(self.store, self.selection.project):
            latest = ", ".join(filter(None, projects(self.store)[:10]))
            return f"No project is named {self.selection.project!r}. The latest are: {latest}."
        return f"{nothing} in that time." if self.selection.is_timed else f"{nothing}."


@contextmanager
def answering(context: typer.Context) -> Iterator[Answer]:
    """Reads the options that all report commands have, and brings the store and its findings up to date."""
    options = context.params
    for text in map(options.get, ("text", "session", "project")):
        # Python keeps the bytes that it could not decode as lone surrogates.
        if isinstance(text, str) and text != text.encode(errors="replace").decode():
            raise UserError(f"{text!r} is not valid text. Set your terminal to UTF-8.")
    settings = settings_for(context, CC_LANGFUSE_TIMEZONE=options["timezone"])
    selection = select(options["since"], options["until"], options["project"], settings.timezone)
    with current_store(settings) as store:
        if has_other_thresholds(store, settings) and running_pid(settings) is not None:
            print("Findings follow the running watcher's thresholds. Restart it to change them.", file=sys.stderr)
        else:
            refresh_findings(store, settings)
        # From here on the process only builds its answer, so collecting would find nothing.
        gc.disable()
        yield Answer(settings, store, selection.as_stored(store), options["as_json"], options.get("limit"))
