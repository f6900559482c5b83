"""Which files are transcripts, and how they lie beside each other."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from cc_langfuse.transcripts.wire import AgentMeta

SIDE_CALLS = "calls.jsonl.record"
# Nothing below these is a transcript.
SKIPPED_FOLDERS = frozenset(("tool-results", "memory", "node_modules", ".git"))

_SUBAGENTS = f"{os.sep}subagents{os.sep}"
_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
_is_helper = re.compile(r"a(compact|side_question|prompt_suggestion)-").match
_first_time = re.compile(rb'"timestamp": ?"([^"]{10,40})"').search

Stamp = tuple[int, int]
"""A file's size and modification time: while both stay, it has nothing new."""


class Location(Struct, frozen=True, gc=False):
    """What a path alone tells."""

    role: Literal["main", "agent", "side"]
    # Empty where only the rows can tell.
    session_id: str
    agent_id: str
    # The workflow run that the agent belongs to.
    run_id: str
    # The path of the session's main file without its suffix, which is also its folder; empty if unknown.
    base: str


def is_transcript(path: str) -> bool:
    if path.endswith("journal.jsonl") and _SUBAGENTS in path:
        return False
    return path.endswith((".jsonl", SIDE_CALLS))


def locate(path: str) -> Location:
    folder, _, name = path.rpartition(os.sep)
    stem = name.rpartition(".")[0] or name
    if not (name == SIDE_CALLS or (name.startswith("agent-") and name.endswith(".jsonl"))):
        return Location("main", stem if _is_uuid(stem) else "", "", "", f"{folder}{os.sep}{stem}")
    base, _, below = path.rpartition(_SUBAGENTS)
    owner = base.rpartition(os.sep)[2]
    session_id = owner if _is_uuid(owner) else ""
    if name == SIDE_CALLS:
        return Location("side", session_id, "", "", base)
    run_id = below.split(os.sep)[1] if below.startswith(f"workflows{os.sep}") else ""
    return Location("agent", session_id, stem.removeprefix("agent-"), run_id, base)


def helper_type(agent_id: str) -> str:
    """For an agent that Claude Code runs for itself, on a copy of another thread's rows. Empty for any other."""
    found = _is_helper(agent_id)
    return found[1] if found else ""


def walk(folder: str, errors: list[OSError], _links: set[str] | None = None) -> Iterator[tuple[str, Stamp]]:
    """Every transcript below the folder. Symlinks are followed, each target once."""
    links = {folder} if _links is None else _links
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        errors.append(error)
        return
    for entry in entries:
        try:
            if is_transcript(entry.path) and entry.is_file():
                status = entry.stat()
                yield entry.path, (status.st_size, status.st_mtime_ns)
            elif entry.name not in SKIPPED_FOLDERS and entry.is_dir() and _is_new_folder(entry, links):
                yield from walk(entry.path, errors, links)
        except FileNotFoundError:
            continue
        except OSError as error:
            errors.append(error)


def _is_new_folder(entry: os.DirEntry[str], links: set[str]) -> bool:
    if not entry.is_symlink():
        return True
    target = os.path.realpath(entry.path)
    if any(f"{target}{os.sep}".startswith(f"{seen}{os.sep}") for seen in links):
        return False
    links.add(target)
    return True


def stamp_of(path: str) -> Stamp | None:
    """None unless it is a regular file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if status.st_mode & 0o170000 == 0o100000 else None


def files_below(base: str) -> Iterator[tuple[str, Stamp]]:
    """The subagent and side-call files in a session's own folder."""
    return walk(f"{base}{os.sep}subagents", [])


def flat_agent_files(folder: str) -> list[str]:
    """Where 2.0 kept subagents: beside the main files, with nothing in the name to say whose they are."""
    try:
        return [os.path.join(folder, n) for n in os.listdir(folder) if n.startswith("agent-") and n.endswith(".jsonl")]
    except OSError:
        return []


def has_agent_file(base: str, agent_id: str) -> bool:
    return os.path.exists(f"{base}{_SUBAGENTS}agent-{agent_id}.jsonl")


def agent_meta(path: str) -> AgentMeta:
    try:
        with open(path.removesuffix(".jsonl") + ".meta.json", encoding="utf-8-sig") as file:
            return msgspec.json.decode(file.read(), type=AgentMeta)
    except (OSError, ValueError):
        return AgentMeta()


def first_time(path: str, within_bytes: int = 16_384) -> bytes:
    """The first time written in the file, for ordering: a fork is never older than its original."""
    try:
        with open(path, "rb", buffering=0) as file:
            found = _first_time(file.read(within_bytes))
    except OSError:
        return b""
    return found[1] if found else b""


def config_folder(base: str) -> str:
    """The Claude Code profile that a session's files lie in: <profile>/projects/<project>/<session>."""
    return base.rsplit(os.sep, 3)[0]
