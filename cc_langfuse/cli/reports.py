"""The commands that look back: sessions, usage, tools, findings and the weekly report."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TypeVar, get_args

import click

from cc_langfuse.cli import options
from cc_langfuse.cli.common import current_store, print_json, settings_for
from cc_langfuse.cli.rendering import (
    call_lines,
    file_lines,
    finding_lines,
    match_lines,
    overview_lines,
    session_lines,
    timeline_lines,
    usage_lines,
)
from cc_langfuse.cli.tables import sentence, write
from cc_langfuse.daemon.locks import running_pid
from cc_langfuse.errors import UserError
from cc_langfuse.recorded import latest
from cc_langfuse.reports.activity import command_stats, file_stats, most_failing, overview
from cc_langfuse.reports.findings import list_findings
from cc_langfuse.reports.selection import Selection, select
from cc_langfuse.reports.sessions import list_sessions, search, timeline
from cc_langfuse.reports.usage import PERIODS, Grouping, usage_by
from cc_langfuse.reports.weekly import report_markdown, weekly_report
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import has_sessions, projects

T = TypeVar("T")
DEFAULT_ROWS = 50

commands = click.Group()
limit = click.option(
    "--limit", metavar="N", type=click.IntRange(0, 10**9), help="Rows to show; 0 for all. Default: 50, all in JSON."
)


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

    def first(self, rows: list[T]) -> list[T]:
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

    def give_rows(self, rows: list[T], lines: Callable[[list[T]], Iterable[str]], nothing: str) -> None:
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


def report_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Registers a function that takes an `Answer` and then its own options, with the options of all reports added."""

    def register(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(since: str, until: str, project: str, as_json: bool, limit: int | None = None, **own: object) -> None:
            for text in (project, *own.values()):
                # Python keeps the bytes that it could not decode as lone surrogates.
                if isinstance(text, str) and text != text.encode(errors="replace").decode():
                    raise UserError(f"{text!r} is not valid text. Set your terminal to UTF-8.")
            settings = settings_for()
            selection = select(since, until, project, settings.timezone)
            with current_store(settings) as store:
                if (run := latest(store)) and run.thresholds != settings.thresholds and running_pid(settings):
                    print(
                        "Findings follow the running watcher's thresholds. Restart it to change them.", file=sys.stderr
                    )
                function(Answer(settings, store, selection.as_stored(store), as_json, limit), **own)

        return commands.command(name)(options.together(options.selection, options.as_json, options.locations)(run))

    return register


@report_command("sessions")
@limit
def sessions(answer: Answer) -> None:
    """List sessions, the latest first."""
    rows = list_sessions(answer.store, answer.selection, answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: session_lines(shown, answer.selection), "No sessions")


@report_command("show")
@click.argument("session")
@limit
def show(answer: Answer, session: str) -> None:
    """Show a session's latest turns as a tree. SESSION is its id, or the start of it."""
    found = timeline(answer.store, answer.selection, session, answer.limit)
    answer.give(found, lambda: timeline_lines(found, answer.selection))


@report_command("search")
@click.argument("text")
@limit
def search_text(answer: Answer, text: str) -> None:
    """Search prompts, answers, commands and file names for TEXT, taken literally and in any letter case."""
    rows = search(answer.store, answer.selection, text, answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: match_lines(shown, answer.selection), f"Nothing matches {text!r}")


@report_command("usage")
@click.option("--by", type=click.Choice(get_args(Grouping)), default="day", help="What a row stands for. Default: day.")
@limit
def usage(answer: Answer, by: Grouping) -> None:
    """Sum up tokens and cost."""
    report = usage_by(answer.store, answer.selection, by)
    report.rows = answer.first(report.rows[::-1])[::-1] if by in PERIODS else answer.first(report.rows)
    answer.give(report, lambda: usage_lines(report), "" if report.rows else "No model calls")


@report_command("tools")
def tools(answer: Answer) -> None:
    """Count tool calls, with the top commands and files, and session lengths."""
    found = overview(answer.store, answer.selection)
    ran = any(band.sessions for band in found.session_lengths)
    answer.give(found, lambda: overview_lines(found), "" if ran else "No sessions")


@report_command("commands")
@click.option("--failing", is_flag=True, help="Those that failed most come first.")
@limit
def shell_commands(answer: Answer, failing: bool) -> None:
    """Count shell commands by program and subcommand."""
    rows = command_stats(answer.store, answer.selection)
    answer.give_rows(
        most_failing(rows) if failing else rows, call_lines, f"No commands {'failed' if failing else 'ran'}"
    )


@report_command("files")
@limit
def files(answer: Answer) -> None:
    """List the files most edited and read."""
    rows = file_stats(answer.store, answer.selection, answer.rows_to_fetch)
    answer.give_rows(rows, file_lines, "No files were read or edited")


@report_command("report")
def report(answer: Answer) -> None:
    """Write the last seven days as Markdown."""
    week = weekly_report(answer.store, answer.selection)
    chosen = answer.selection.is_timed or answer.selection.from_the_start
    nothing = "No sessions" if chosen else "No sessions in two weeks; --until DATE picks another"
    ran = week.period.sessions or week.previous.sessions
    answer.give(week, report_markdown(week).splitlines, "" if ran else nothing)


@report_command("findings")
@click.option("--kind", "kinds", metavar="KIND", multiple=True, help="Such as risky_command. Repeatable.")
@limit
def findings(answer: Answer, kinds: tuple[str, ...]) -> None:
    """List loops, API errors, risky commands and likely inefficient sessions."""
    rows = list_findings(answer.store, answer.selection, kinds=kinds, limit=answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: finding_lines(shown, answer.selection), "No findings")
