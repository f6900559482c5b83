"""Risky commands, and files outside the project."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from cc_langfuse.figures import one_line, plural
from cc_langfuse.findings.rules import MAX_QUOTED_CHARS, MAX_SUBJECT_CHARS, Found, add_evidence
from cc_langfuse.model import stable_id
from cc_langfuse.paths import absolute, within_project
from cc_langfuse.shell import Command, command_names, leading_commands, parse
from cc_langfuse.shell.risks import RULES, risks
from cc_langfuse.shell.wrappers import after_options
from cc_langfuse.store.findings import Detail, Outline

_OUTCOMES = {"DEFAULT": "ran", "ERROR": "failed", "WARNING": "stopped"}
_READERS = frozenset({"cat", "head", "tail", "less", "more", "base64", "get-content"})
_WRITERS = frozenset({"tee", "touch", "rm"})
# Their first operand is a pattern or a script.
_FILTERS = frozenset({"grep", "egrep", "rg", "sed", "awk", "jq"})
_SHOWS = re.compile(
    "|".join(
        [*_READERS, *_FILTERS, "diff|echo|printf|ls|find|journalctl|select-string|gh .*|.* (?:logs?|diff|show|grep)"]
    ),
    re.IGNORECASE,
)
_COPIERS = frozenset({"cp", "mv"})
# In `sed -i ... && pytest`, the fix differs each time and the test is what is tried again.
_FILE_CHORES = _WRITERS | _COPIERS | {"sed", "cat", "mkdir"}
_LEAVES_FOLDER = re.compile(r"[/~]|\$\{?HOME\b|[a-zA-Z]:[/\\]")
# Scratch space, devices, and the folders where Claude Code keeps its own notes and has its skills.
_EXPECTED = re.compile(
    r"""^(?:/private)?/(?:tmp|var/tmp|var/folders|dev)(?:/|$) | /appdata/local/temp(?:/|$)
    | /\.claude/(?:projects|plans|todos|tasks|teams|skills|plugins|commands|agents|agent-memory)(?:/|$)""",
    re.IGNORECASE | re.VERBOSE,
)


class CommandLine(Struct, frozen=True):
    """All that the findings need to know of one."""

    names: list[str]
    # The same for lines that differ only in their preamble and in how they trim the output.
    essence: str
    # The first rule that it falls under, and the part that does.
    risk: tuple[str, str] | None
    # Absolute paths, each with "read" or "write".
    files: list[tuple[str, str]]
    # Whether it only prints files or logs, so that an error in its output is not its own.
    only_shows: bool
    # Whether it can succeed although one of its commands failed.
    hides_status: bool


def understand(step: Outline) -> CommandLine:
    return (_remembered if len(step.text) < 4000 else _understand)(step.text, step.tool)


def _understand(line: str, tool: str) -> CommandLine:
    commands = parse(line, tool)
    risk = next(((rule, _quote(rule, command, line)) for rule, command in risks(commands)), None)
    leading = leading_commands(commands)
    tried = [command for command in leading if command.program not in _FILE_CHORES] or leading
    essence = stable_id(str([(command.words, command.stdin) for command in tried] or line))
    files = [file for command in commands if not command.nested for file in _files(command)]
    names = command_names(commands)
    only_shows = not names or _SHOWS.fullmatch(names[-1]) is not None
    return CommandLine(names, essence, risk, files, only_shows, len(commands) > 1 and bool(re.search(r"[|;\n]", line)))


_remembered = lru_cache(maxsize=1024)(_understand)


def _quote(rule: str, command: Command, line: str) -> str:
    """The whole line, unless it is so long that the risky part could be cut off."""
    if len(line) <= MAX_QUOTED_CHARS:
        return line
    pipe = [*reversed(list(command.sources())), command] if rule == "remote_script" else [command]
    return " | ".join(" ".join(each.words) for each in pipe) + f" {command.input_text()}"


def _files(command: Command) -> list[tuple[str, str]]:
    program, reads, writes = command.program.lower(), command.reads, command.writes
    if program in _READERS:
        reads = reads + command.words[1:]
    elif program in _WRITERS:
        writes = writes + command.words[1:]
    elif program in _FILTERS:
        operands = after_options(command.words[1:], ("-A", "-B", "-C", "-m", "-g", "-t"))
        # A script such as /start/,/end/p also begins with a slash.
        files = [word for before, word in pairwise(operands) if before not in ("-e", "")]
        in_place = program == "sed" and any(word.startswith(("-i", "--in-place")) for word in command.words)
        reads, writes = (reads, writes + files) if in_place else (reads + files, writes)
    elif program in _COPIERS:
        reads, writes = reads + command.words[1:-1], writes + command.words[-1:]
    both = [(path, "read") for path in reads] + [(path, "write") for path in writes]
    return [(path, access) for path, access in both if _LEAVES_FOLDER.match(path)]


def note_risk(ledger: Found, step: Outline, rule: str, part: str) -> None:
    outcome = _OUTCOMES[step.level] if step.final else "running"
    remark = {"failed": " (failed)", "stopped": " (denied or stopped)"}.get(outcome, "")
    summary = f"{RULES[rule]}{remark}: {one_line(part, MAX_QUOTED_CHARS)}"
    detail = Detail(step.text[:MAX_SUBJECT_CHARS], rule, outcome, step.end_ms, [step.id])
    ledger.note("risky_command", step.id, step, 1, summary, detail)


def note_access(ledger: Found, step: Outline, path: str, access: str, cwd: str) -> None:
    """Gathers a session's reads, or its writes, of one outside folder into one finding."""
    if not cwd or within_project(path, cwd) is not None or _EXPECTED.search(full := absolute(path, cwd)):
        return
    folder = full.rpartition("/")[0] or full
    key = f"{ledger.session_id} {access} {folder}"
    verb = "Read" if access == "read" else "Wrote"
    if (finding := ledger.earlier("outside_project", key)) is None:
        verb = verb if step.level == "DEFAULT" else f"Tried to {access}"
        summary = f"{verb} outside the project: {one_line(path, MAX_QUOTED_CHARS)}"
        detail = Detail(path[:MAX_SUBJECT_CHARS], access, "", step.end_ms, [step.id])
        ledger.note("outside_project", key, step, 1, summary, detail)
    elif finding.detail.evidence[-1] != step.id:
        finding.value += 1
        if finding.detail.subject != path:
            finding.detail.subject = f"{folder}/"[:MAX_SUBJECT_CHARS]
        finding.detail.last_ms = step.end_ms
        add_evidence(finding.detail.evidence, step.id)
        where = one_line(finding.detail.subject, MAX_QUOTED_CHARS)
        finding.summary = f"{plural(int(finding.value), access)} outside the project: {where}"
        ledger.found[finding.id] = finding
