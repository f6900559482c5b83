"""The weekly report as Markdown, ready to paste."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse.insights import figures
from cc_langfuse.insights.findings import KINDS, Finding
from cc_langfuse.insights.paths import short_path
from cc_langfuse.insights.weekly import Period, WeeklyReport
from cc_langfuse.store.reports import add_up


def report_markdown(report: WeeklyReport) -> str:
    now = report.period
    project = f" in {_code(report.project)}" if report.project else ""
    sections = [
        [f"# Claude Code{project}, {now.first_day} to {now.last_day}"],
        _overview(now, report.previous),
        [figures.gaps(add_up([now.usage, report.previous.usage]))],
        [commands_against_edits(report)],
        *_section("Top commands", _commands(report)),
        *_section("Most edited files", _files(report)),
        *_section("Findings", _findings(report)),
    ]
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"


def commands_against_edits(report: WeeklyReport) -> str:
    ratio = f": {report.commands / report.edits:.1f} commands per edit" if report.commands and report.edits else ""
    return f"{figures.plural(report.commands, 'command')} against {figures.plural(report.edits, 'edit')}{ratio}."


def _section(title: str, lines: Iterator[str]) -> list[list[str]]:
    return [[f"## {title}"], list(lines) or ["None."]]


def _overview(now: Period, before: Period) -> list[str]:
    days = (now.last_day - now.first_day).days + 1
    used, earlier = now.usage, before.usage
    tokens = figures.change(used.total_tokens, earlier.total_tokens)
    cost = figures.change(used.cost_usd, earlier.cost_usd)
    rows = [
        ("", *(("This week", "Week before") if days == 7 else ("This period", "Period before")), "Change"),
        (":--", "--:", "--:", "--:"),
        _counts("Active days", now.active_days, before.active_days),
        _counts("Sessions", now.sessions, before.sessions),
        _counts("API calls", used.calls, earlier.calls),
        (
            "Tokens",
            figures.tokens(used),
            figures.tokens(earlier),
            _about(tokens, used.unknown_usage_calls + earlier.unknown_usage_calls > 0),
        ),
        ("Cache hit rate", figures.percent(used.cache_hit_rate), figures.percent(earlier.cache_hit_rate), ""),
        (
            "Cost",
            figures.cost(used),
            figures.cost(earlier),
            _about(cost, used.cost_is_partial or earlier.cost_is_partial),
        ),
    ]
    label, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [f"| {name:{label}} | {' | '.join(map(str.rjust, cells, widths))} |" for name, *cells in rows]


def _counts(label: str, now: int, before: int) -> tuple[str, ...]:
    return label, f"{now:,}", f"{before:,}", figures.change(now, before)


def _about(change: str, partial: bool) -> str:
    return f"about {change}" if partial and change != "-" else change


def _commands(report: WeeklyReport) -> Iterator[str]:
    for place, command in enumerate(report.top_commands, 1):
        failed = f", {command.failures:,} failed" if command.failures else ""
        yield f"{place}. {_code(command.name)}: {figures.plural(command.calls, 'run')}{failed}"


def _files(report: WeeklyReport) -> Iterator[str]:
    for place, file in enumerate(report.top_files, 1):
        project = "" if report.project else f" in {_code(file.project)}"
        yield f"{place}. {_code(short_path(file.path, file.cwd))}{project}: {figures.plural(file.edits, 'edit')}"


def _findings(report: WeeklyReport) -> Iterator[str]:
    if report.findings_by_kind:
        yield " · ".join(f"{KINDS[kind]}: {count:,}" for kind, count in report.findings_by_kind.items())
        yield from ("", "The latest:", "")
        yield from map(_finding, report.latest_findings)


def _finding(finding: Finding) -> str:
    # Our own words end at the first colon.
    words, _, quoted = finding.summary.partition(": ")
    text = f"{words}: {_code(quoted)}" if finding.subject else finding.summary
    cost = f", cost {figures.cost(finding.usage)}" if finding.usage else ""
    return f"- {text} (session {_code(finding.session_id[:8])}{cost})"


def _code(text: str) -> str:
    """A code span, inside which no markup, link or mention takes effect."""
    text, fence = figures.printable(figures.one_line(text, 200)) or "-", "`"
    while fence in text:
        fence += "`"
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"
