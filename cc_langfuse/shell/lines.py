"""What a whole command line runs, touches and risks."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from cc_langfuse.model import QUOTED_CHARS, stable_id
from cc_langfuse.shell.naming import command_names, leading_commands
from cc_langfuse.shell.parsing import Command, parse
from cc_langfuse.shell.risks import risks
from cc_langfuse.shell.wrappers import after_options

_LONGEST_REMEMBERED = 8000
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


class CommandLine(Struct, frozen=True):
    names: list[str]
    # The same for lines that differ only in their preamble and in how they trim the output.
    id: str
    # The first rule that it falls under, and the part that does.
    risk: tuple[str, str] | None
    # Absolute paths, each with "read" or "write".
    files: list[tuple[str, str]]
    # Whether it only prints files or logs, so that an error in its output is not its own.
    only_shows: bool
    # Whether it can succeed although one of its commands failed.
    hides_status: bool


def understand(line: str, tool: str) -> CommandLine:
    """A line is asked about when it is read and again when it is analysed, so the latest answers are kept."""
    return (_remembered if len(line) < _LONGEST_REMEMBERED else _understand)(line, tool)


def _understand(line: str, tool: str) -> CommandLine:
    commands = parse(line, tool)
    risk = next(((rule, _quote(rule, command, line)) for rule, command in risks(commands)), None)
    leading = leading_commands(commands)
    tried = [command for command in leading if command.program not in _FILE_CHORES] or leading
    id = stable_id(str([(command.words, command.stdin) for command in tried] or line))
    files = [file for command in commands if not command.nested for file in _files(command)]
    names = command_names(commands)
    only_shows = not names or _SHOWS.fullmatch(names[-1]) is not None
    return CommandLine(names, id, risk, files, only_shows, len(commands) > 1 and bool(re.search(r"[|;\n]", line)))


_remembered = lru_cache(maxsize=1024)(_understand)


def _quote(rule: str, command: Command, line: str) -> str:
    """The whole line, unless it is so long that the risky part could be cut off."""
    if len(line) <= QUOTED_CHARS:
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
