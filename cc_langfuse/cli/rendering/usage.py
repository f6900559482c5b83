"""The table of `usage`."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse import figures
from cc_langfuse.cli.rendering.layout import Column, number, sentence, short_ids, table
from cc_langfuse.reports.usage import UsageReport
from cc_langfuse.store.reports import Totals


def usage_lines(report: UsageReport) -> Iterator[str]:
    columns = [
        Column("Week of" if report.by == "week" else report.by.title(), shrinks_to=30, most=60),
        number("Calls", spare=2),
        *map(number, ("Input", "Output", "Cache\nread", "Cache\nwrite", "All\ntokens")),
        number("Hit\nrate", spare=1),
        number("Cost"),
    ]
    keys = [row.key for row in report.rows]
    if report.by == "session":
        keys = list(map(short_ids(keys).__getitem__, keys))
    elif report.by == "hour":
        # The offset shows only where the clocks repeat an hour.
        plain = len({key[:16] for key in keys}) == len(keys)
        keys = [key[: 16 if plain else None].replace("T", " ") for key in keys]
    rows = [_cells(key or "(none)", row.usage) for key, row in zip(keys, report.rows, strict=True)]
    yield from table(columns, rows, _cells("Total", report.total))
    if gaps := figures.gaps(report.total):
        yield from ("", *sentence(gaps))


def _cells(label: str, used: Totals) -> list[str]:
    kinds = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
    return [
        label,
        figures.count(used.calls),
        *("?" if tokens is None else figures.count(tokens) for tokens in kinds),
        figures.tokens(used),
        figures.percent(used.cache_hit_rate),
        figures.cost(used),
    ]
