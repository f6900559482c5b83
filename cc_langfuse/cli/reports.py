"""The commands that look back: sessions, usage, tools, findings and the weekly report."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cc_langfuse.cli.common import AsJson, EnvFile, StateDir

if TYPE_CHECKING:
    from cc_langfuse.cli.rendering.answer import Answer

commands = typer.Typer()

Limit = Annotated[
    int | None, typer.Option(metavar="N", min=0, max=10**9, help="Rows to show; 0 for all. Default: 50, all in JSON.")
]


def _shared_options(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="WHEN", help="From a date, a time or an age such as 7d.")] = "",
    until: Annotated[str, typer.Option(metavar="WHEN", help="Up to a time, or to the end of a date.")] = "",
    project: Annotated[str, typer.Option(metavar="NAME", help="Only this project; `.` for the current folder.")] = "",
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Such as Asia/Shanghai. Default: local.")] = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    env_file: EnvFile = None,
) -> None:
    """The parameters of every command in this file. `answering` reads them from the context."""


def _report(name: str) -> Callable[[Callable[..., None]], None]:
    """Registers a function that takes an `Answer` and then its own options, with the shared options added."""

    def register(function: Callable[..., None]) -> None:
        own = list(inspect.signature(function).parameters.values())[1:]

        def command(context: typer.Context, **options: Any) -> None:
            from cc_langfuse.cli.rendering.answer import answering

            with answering(context) as answer:
                function(answer, **{parameter.name: options[parameter.name] for parameter in own})

        context, *shared = inspect.signature(_shared_options).parameters.values()
        command.__signature__ = inspect.Signature([context, *own, *shared])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (context, *own, *shared)}
        commands.command(name, help=function.__doc__)(command)

    return register


@_report("sessions")
def sessions(answer: "Answer", limit: Limit = None) -> None:
    """List sessions, the latest first."""
    from cc_langfuse.cli.rendering.lists import session_lines
    from cc_langfuse.reports.sessions import list_sessions

    rows = list_sessions(answer.store, answer.selection, answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: session_lines(shown, answer.selection), "No sessions")


@_report("show")
def show(
    answer: "Answer",
    session: Annotated[str, typer.Argument(metavar="SESSION", help="Its id, or the start of it.")],
    limit: Limit = None,
) -> None:
    """Show a session's latest turns as a tree."""
    from cc_langfuse.cli.rendering.timeline import timeline_lines
    from cc_langfuse.reports.sessions import timeline

    found = timeline(answer.store, answer.selection, session, answer.limit)
    answer.give(found, lambda: timeline_lines(found, answer.selection))


@_report("search")
def search(
    answer: "Answer",
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Taken literally, in any letter case.")],
    limit: Limit = None,
) -> None:
    """Search prompts, answers, commands and file names."""
    from cc_langfuse.cli.rendering.lists import match_lines
    from cc_langfuse.reports.sessions import search

    rows = search(answer.store, answer.selection, text, answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: match_lines(shown, answer.selection), f"Nothing matches {text!r}")


@_report("usage")
def usage(
    answer: "Answer",
    by: Annotated[
        Literal["hour", "day", "week", "month", "project", "branch", "model", "session", "host"],
        typer.Option(help="What a row stands for."),
    ] = "day",
    limit: Limit = None,
) -> None:
    """Sum up tokens and cost."""
    from cc_langfuse.cli.rendering.usage import usage_lines
    from cc_langfuse.reports.usage import PERIODS, usage_by

    report = usage_by(answer.store, answer.selection, by)
    report.rows = answer.first(report.rows[::-1])[::-1] if by in PERIODS else answer.first(report.rows)
    answer.give(report, lambda: usage_lines(report), "" if report.rows else "No model calls")


@_report("tools")
def tools(answer: "Answer") -> None:
    """Count tool calls, with the top commands and files, and session lengths."""
    from cc_langfuse.cli.rendering.activity import overview_lines
    from cc_langfuse.reports.activity import overview

    found = overview(answer.store, answer.selection)
    ran = any(band.sessions for band in found.session_lengths)
    answer.give(found, lambda: overview_lines(found), "" if ran else "No sessions")


@_report("commands")
def shell_commands(
    answer: "Answer",
    failing: Annotated[bool, typer.Option("--failing", help="Those that failed most come first.")] = False,
    limit: Limit = None,
) -> None:
    """Count shell commands by program and subcommand."""
    from cc_langfuse.cli.rendering.activity import call_lines
    from cc_langfuse.reports.activity import command_stats, most_failing

    rows = command_stats(answer.store, answer.selection)
    answer.give_rows(
        most_failing(rows) if failing else rows, call_lines, f"No commands {'failed' if failing else 'ran'}"
    )


@_report("files")
def files(answer: "Answer", limit: Limit = None) -> None:
    """List the files most edited and read."""
    from cc_langfuse.cli.rendering.activity import file_lines
    from cc_langfuse.reports.activity import file_stats

    rows = file_stats(answer.store, answer.selection, answer.rows_to_fetch)
    answer.give_rows(rows, file_lines, "No files were read or edited")


@_report("report")
def report(answer: "Answer") -> None:
    """Write the last seven days as Markdown."""
    from cc_langfuse.reports.weekly import report_markdown, weekly_report

    week = weekly_report(answer.store, answer.selection)
    chosen = answer.selection.is_timed or answer.selection.from_the_start
    nothing = "No sessions" if chosen else "No sessions in two weeks; --until DATE picks another"
    ran = week.period.sessions or week.previous.sessions
    answer.give(week, report_markdown(week).splitlines, "" if ran else nothing)


@_report("findings")
def findings(
    answer: "Answer",
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="Such as risky_command. Repeatable.")
    ] = None,
    limit: Limit = None,
) -> None:
    """List loops, API errors, risky commands and likely inefficient sessions."""
    from cc_langfuse.cli.rendering.lists import finding_lines
    from cc_langfuse.reports.findings import list_findings

    rows = list_findings(answer.store, answer.selection, kinds=kind or (), limit=answer.rows_to_fetch)
    answer.give_rows(rows, lambda shown: finding_lines(shown, answer.selection), "No findings")
