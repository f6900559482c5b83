"""The tree of `show`."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse import figures
from cc_langfuse.cli.rendering.layout import cut, line_width, sentence, when
from cc_langfuse.cli.rendering.lists import session_finding_lines
from cc_langfuse.model import RESPONSE
from cc_langfuse.paths import short_path
from cc_langfuse.reports.findings import KINDS
from cc_langfuse.reports.selection import Selection
from cc_langfuse.reports.sessions import Entry, Timeline
from cc_langfuse.store.reports import Totals, add_up
from cc_langfuse.tools import FILE_TOOLS

_TEXT_CHARS = 200


def timeline_lines(timeline: Timeline, selection: Selection) -> Iterator[str]:
    s = timeline.session
    counts = figures.plural(s.prompts, "prompt"), figures.plural(s.tool_calls, "tool call"), _spent(s.usage)
    for line in (
        figures.one_line(s.title, _TEXT_CHARS) or "(no title)",
        " · ".join(filter(None, (s.id, s.project, s.branch, s.host))),
        f"{when(selection, s.start_ms)} to {when(selection, s.end_ms)} · {s.activity}",
        " · ".join(counts),
    ):
        yield cut(figures.printable(line), line_width())
    yield from sentence(figures.gaps(s.usage))
    if timeline.earlier_turns:
        yield from ("", f"{figures.plural(timeline.earlier_turns, 'earlier turn')}; --limit 0 shows all.")
    if not timeline.turns:
        yield from ("", "No turn began in that time." if selection.is_timed else "The session has no turns.")
    tree = _Tree(timeline, selection)
    for turn in timeline.turns:
        yield ""
        yield from tree.lines(turn)
    if timeline.findings:
        yield from ("", "Findings", *session_finding_lines(timeline.findings[::-1], selection))


class _Tree:
    def __init__(self, timeline: Timeline, selection: Selection) -> None:
        self._cwd, self._selection, self._width = timeline.cwd, selection, line_width()
        self._marks = {id: KINDS[f.kind].lower() for f in timeline.findings if f.turn_id for id in f.evidence}

    def lines(self, entry: Entry, lead: str = "", indent: str = "") -> Iterator[str]:
        start = self._selection.local(entry.start_ms).isoformat(" ", "seconds")[11 if lead else 0 : 19]
        notes = f"  [{notes}]" if (notes := ", ".join(self._notes(entry))) else ""
        text = figures.printable(f"{lead}{start} {self._text(entry)}".rstrip())
        yield cut(text, self._width - len(notes)) + notes
        children = [child for child in entry.children if not _only_calls_tools(child)]
        for child in children:
            branch, below = ("└ ", "  ") if child is children[-1] else ("├ ", "│ ")
            yield from self.lines(child, indent + branch, indent + below)

    def _text(self, entry: Entry) -> str:
        if entry.kind == "turn":
            return ": ".join(
                filter(None, (entry.name.removeprefix("Claude Code - "), figures.one_line(entry.status, 80)))
            )
        text = short_path(entry.text, self._cwd) if entry.tool in FILE_TOOLS and entry.text else entry.text
        label = entry.tool or ("You" if entry.kind == "prompt" else entry.name)
        label = "Claude" if label.startswith(RESPONSE) else label
        text = figures.one_line(text or entry.status, _TEXT_CHARS)
        return f"{label}: {text}" if text else label

    def _notes(self, entry: Entry) -> Iterator[str]:
        if entry.id in self._marks:
            yield f"! {self._marks[entry.id]}"
        if entry.open:
            yield "open"
        elif entry.level == "ERROR":
            yield "failed"
        elif entry.level == "WARNING" and entry.kind != "event":
            yield "stopped"
        if entry.kind in ("turn", "agent", "tool"):
            yield figures.duration(entry.end_ms - entry.start_ms)
        if entry.kind in ("turn", "agent", "generation") and (used := add_up(_calls(entry))).calls:
            yield _spent(used)


def _only_calls_tools(entry: Entry) -> bool:
    """Such a response says nothing that its tool calls and its turn's total do not."""
    return entry.name.startswith(RESPONSE) and not entry.text and entry.level == "DEFAULT"


def _calls(entry: Entry) -> Iterator[Totals]:
    if entry.usage:
        yield entry.usage
    for child in entry.children:
        yield from _calls(child)


def _spent(used: Totals) -> str:
    if used.total_tokens is None:
        return "usage unknown"
    cost = figures.cost(used)
    return f"{figures.tokens(used)} tokens, {'cost unknown' if cost == figures.UNKNOWN else cost}"
