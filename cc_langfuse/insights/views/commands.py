"""Which node of the files-and-commands graph a command line belongs to."""

from __future__ import annotations

import re
from functools import lru_cache

from cc_langfuse.insights.shell import Command, command_names, leading_commands, parse

LONGEST_REMEMBERED = 2000
# When these fail, nothing is broken that an edit would mend.
_LOOKING_AROUND = re.compile(r"(cat|cd|echo|find|gh|git|grep|head|ls|rg|rm|sed|tail|which|(get|select)-\w+)( |$)", re.I)
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|ruby|perl|php|tsx")
_SCRIPT = re.compile(r"([\w.-]{1,60}\.\w{1,4})$")


def command_name(line: str, tool: str) -> str:
    """Its program and subcommand or script. Of a chain such as `git stash && pytest`, the part that does something."""
    return (_remembered if len(line) <= LONGEST_REMEMBERED else _name)(line, tool)


def can_be_fixed(name: str) -> bool:
    return not _LOOKING_AROUND.match(name)


def _name(line: str, tool: str) -> str:
    commands = leading_commands(parse(line, tool))
    chosen = [command for command in commands if can_be_fixed(command.program)][-1:] or commands[:1]
    return " ".join([*command_names(chosen), *map(_script, chosen)]).strip() or tool


def _script(command: Command) -> str:
    runs_one = _INTERPRETER.fullmatch(command.program) and len(command.words) > 1
    return found[1] if runs_one and (found := _SCRIPT.search(command.words[1][-70:])) else ""


_remembered = lru_cache(maxsize=1024)(_name)
