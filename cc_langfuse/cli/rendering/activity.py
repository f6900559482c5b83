"""The tables of `tools`, `commands` and `files`."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse import figures
from cc_langfuse.cli.rendering.layout import Column, number, table
from cc_langfuse.paths import short_path
from cc_langfuse.reports.activity import Overview
from cc_langfuse.reports.sessions import LengthBand
from cc_langfuse.store.reports import CallStats, FileStats


def overview_lines(overview: Overview) -> Iterator[str]:
    for rows, lines in (
        (overview.tools, call_lines(overview.tools, "Tool")),
        (overview.commands, call_lines(overview.commands)),
        (overview.failing_commands, call_lines(overview.failing_commands, "Failing command")),
        (overview.files, file_lines(overview.files)),
    ):
        if rows:
            yield from (*lines, "")
    yield from _length_lines(overview.session_lengths)


def call_lines(stats: list[CallStats], title: str = "Command") -> Iterator[str]:
    columns = [
        Column(title, shrinks_to=30),
        *map(number, ("Calls", "Failed", "Rate")),
        number("Stopped", spare=2),
        number("Time"),
        number("Mean", spare=1),
    ]
    rows = [
        (
            *(row.name, f"{row.calls:,}", f"{row.failures:,}", figures.percent(row.failure_rate), f"{row.stopped:,}"),
            *(figures.duration(row.total_ms), figures.duration(row.total_ms / row.calls)),
        )
        for row in stats
    ]
    yield from table(columns, rows)


def file_lines(files: list[FileStats]) -> Iterator[str]:
    columns = [
        *map(number, ("Edits", "Reads")),
        number("Sessions", spare=1),
        Column("Project", most=20),
        Column("File", shrinks_to=30, is_path=True),
    ]
    rows = [(f"{f.edits:,}", f"{f.reads:,}", f"{f.sessions:,}", f.project, short_path(f.path, f.cwd)) for f in files]
    yield from table(columns, rows)


def _length_lines(bands: list[LengthBand]) -> Iterator[str]:
    columns = [Column("Session length", shrinks_to=30), *map(number, ("Sessions", "Tokens", "Share"))]
    rows = [
        (
            band.label,
            f"{band.sessions:,}",
            figures.count(band.tokens) + (figures.PARTIAL if band.tokens and band.unknown_usage_calls else ""),
            figures.percent(band.token_share),
        )
        for band in bands
    ]
    yield from table(columns, rows)
