"""How a tool call ended. It is decided here, once, and stored; findings, graphs and reports all read that."""

from __future__ import annotations

from cc_langfuse.model import STATUS_CHARS, Level, Observation, Outcome, stable_id
from cc_langfuse.shell.lines import CommandLine, understand
from cc_langfuse.shell.output import error_line
from cc_langfuse.tools import SHELL_TOOLS

# The parser's time grows with the square of this, and reading must never wait for it.
MOST_PIPES = 500
_LEVELS: dict[Outcome, Level] = {"succeeded": "DEFAULT", "printed_error": "DEFAULT", "failed": "ERROR"}


def command_id(call: Observation) -> str:
    if call.tool not in SHELL_TOOLS:
        return ""
    line = _command_line(call)
    return line.id if line else stable_id(call.subject)


def decide(call: Observation, reported: Outcome) -> None:
    """Sets the outcome, level and status of a call that has its output. `reported` is what Claude Code said."""
    call.outcome = "printed_error" if reported == "succeeded" and _printed_an_error(call) else reported
    call.level, call.status = _LEVELS.get(call.outcome, "WARNING"), status_of(call)
    if call.outcome == "succeeded":
        call.metadata.pop("outcome", None)
    else:
        call.metadata["outcome"] = call.outcome


def status_of(call: Observation) -> str:
    if call.outcome in ("", "succeeded"):
        return ""
    if call.outcome == "unfinished":
        return "Unfinished: no result was recorded"
    said = error_line(call.output) if call.outcome == "printed_error" else call.output[:STATUS_CHARS].strip()
    return said or call.outcome


def _printed_an_error(call: Observation) -> bool:
    """Behind a pipe or in a list, the exit status is that of the last command."""
    if call.tool not in SHELL_TOOLS or not error_line(call.output):
        return False
    line = _command_line(call)
    return line is not None and line.hides_status and not line.only_shows


def _command_line(call: Observation) -> CommandLine | None:
    return understand(call.subject, call.tool) if call.subject.count("|") <= MOST_PIPES else None
