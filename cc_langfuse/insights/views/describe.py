"""Sums an observation up in a line or two."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cc_langfuse.insights.figures import count, one_line
from cc_langfuse.insights.paths import short_path
from cc_langfuse.insights.tools import EDIT_TOOLS, READ_TOOLS, SHELL_TOOLS
from cc_langfuse.insights.views.edits import arguments_of, diff_of
from cc_langfuse.insights.views.shapes import Node, NodeKind, State
from cc_langfuse.model import API_ERROR, COMPACTION, CONTEXT_COMPACTED, RESPONSE_CONTINUED, UNLOGGED_CALLS, Observation
from cc_langfuse.store.page import Excerpt

LABEL_CHARS = 180
RESULT_CHARS = 100
ACTIONS = {
    **dict.fromkeys(READ_TOOLS, "read"),
    **dict.fromkeys(EDIT_TOOLS, "write"),
    **dict.fromkeys(SHELL_TOOLS, "command"),
    **dict.fromkeys(("Grep", "Glob", "LS", "ToolSearch"), "search"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
    **dict.fromkeys(("Agent", "Task", "SendMessage"), "agent"),
}
_STATES: dict[str, State] = {"DEFAULT": "done", "WARNING": "warning", "ERROR": "error"}
_EVENTS: dict[str, NodeKind] = {API_ERROR: "error", CONTEXT_COMPACTED: "compaction", RESPONSE_CONTINUED: "text"}
_AGENT_TYPE = re.compile(r"Subagent\[(.*)\]")
_NOTICE_SUMMARY = re.compile(r"<summary>([^<]*)")
# Terminal colours, the tags around a tool's error, and the rules that test runners draw around their verdict.
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|</?tool_use_error>|={3,}")
_MARKDOWN = re.compile(r"\*\*|`+|^#+ ", re.MULTILINE)
_COMPLAINT = re.compile(r"error|fail|fatal|not found|denied|cannot", re.IGNORECASE)
_EXIT_CODE = re.compile(r"(Error: )?Exit code \d+\s+(?=\S)")


def describe(entry: Excerpt, cwd: str) -> Node:
    found = entry.observation
    state = _STATES[found.level] if found.final else "running"
    node = Node(found.id, "notice", found.turn_id, found.start_ms, found.end_ms, state)
    if found.kind == "tool":
        _describe_tool(node, found, cwd)
    elif found.kind == "generation":
        _describe_call(node, entry)
    elif found.kind == "event":
        node.kind = _EVENTS.get(found.name, "notice")
        summary = _NOTICE_SUMMARY.search(found.input)
        node.label = one_line(summary[1] if summary else found.status or found.input or found.output, LABEL_CHARS)
    else:
        node.kind, node.label = found.kind, one_line(found.input or found.subject, LABEL_CHARS)
        if summary := _NOTICE_SUMMARY.search(found.input) if found.input.startswith("<task-notif") else None:
            node.label, node.action = one_line(summary[1], LABEL_CHARS), "notice"
        if found.kind != "prompt":
            node.number, node.launch, node.result = entry.turn_number, entry.launch_id, found.status
            node.title = named[1] if (named := _AGENT_TYPE.match(entry.turn_name)) else ""
    return node


def _describe_call(node: Node, entry: Excerpt) -> None:
    call = entry.observation
    if call.name in (COMPACTION, UNLOGGED_CALLS):
        node.kind, node.title = "usage", call.name
    else:
        node.label = one_line(_MARKDOWN.sub("", call.output or call.subject), LABEL_CHARS)
        node.kind, node.thinks = "text" if node.label else "thought", entry.has_thinking
        if call.usage and not entry.in_subagent:
            node.context = call.usage.context
    node.cost, node.unpriced = round(call.cost.total, 7) if call.cost else 0.0, call.final and call.cost is None


def _describe_tool(node: Node, call: Observation, cwd: str) -> None:
    node.kind, node.title, node.action = "tool", call.tool, ACTIONS.get(call.tool, "tool")
    is_file = node.action in ("read", "write")
    node.label = one_line(short_path(call.subject, cwd) if is_file else call.subject, LABEL_CHARS)
    if not call.final:
        return
    if call.level != "DEFAULT":
        node.result = _failure_line(call)
    elif node.action == "write":
        signs = [line[:1] for line in diff_of(arguments_of(call))]
        node.result = f"+{count(signs.count('+'))} \N{MINUS SIGN}{count(signs.count('-'))}" if signs else ""
    elif node.action in ("read", "search") and "\n" in call.output:
        node.lines = call.output.rstrip().count("\n") + 1
    else:
        output = _MARKDOWN.sub("", call.output[:600]) if node.action == "agent" else call.output
        node.result = next(_plain_lines(output, from_end=node.action == "command"), "")


def _failure_line(call: Observation) -> str:
    text = call.output or call.status
    exit_code = _EXIT_CODE.match(text)
    ran = call.tool in SHELL_TOOLS and call.level == "ERROR"
    lines = list(_plain_lines(text[exit_code.end() :] if exit_code else text, from_end=ran and bool(call.output)))
    return next(filter(_COMPLAINT.search, lines), lines[0]) if ran and lines else next(iter(lines), "")


def _plain_lines(output: str, *, from_end: bool) -> Iterator[str]:
    """A command says how it went in its last line, and anything else in its first."""
    lines = reversed(output[-600:].splitlines()) if from_end else output[:600].splitlines()
    plain = (one_line(_DECORATION.sub("", line), RESULT_CHARS) for line in lines)
    return (line for line in plain if any(map(str.isalnum, line)))
