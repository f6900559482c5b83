"""What a working directory says about its project."""

from __future__ import annotations

import fnmatch
import json
import os
import re
from pathlib import Path

from cc_langfuse.settings.parsers import switch


def project_root(cwd: str) -> str:
    """A worktree that Claude Code made belongs to the project it was made from."""
    return re.split(r"[/\\]\.claude[/\\]worktrees[/\\]", cwd)[0]


def project_name(cwd: str) -> str:
    return re.split(r"[/\\]", project_root(cwd).rstrip("/\\"))[-1]


def opts_out(cwd: str) -> bool:
    """Whether `.claude/settings*.json` in the folder, or in one above it short of home, turns tracing off."""
    if not os.path.isabs(cwd) or "\0" in cwd:
        return False
    folder, home = os.path.normpath(cwd), os.path.join(os.path.expanduser("~"), "")
    while not any(map(_turns_off, _settings_files(folder))):
        folder = os.path.dirname(folder)
        if home.startswith(os.path.join(folder, "")) or folder == os.path.dirname(folder):
            return False
    return True


def _settings_files(folder: str) -> list[Path]:
    try:
        names = os.listdir(os.path.join(folder, ".claude"))
    except OSError:
        return []
    return [Path(folder, ".claude", name) for name in fnmatch.filter(names, "settings*.json")]


def _turns_off(file: Path) -> bool:
    try:
        text = file.read_bytes()
    except OSError:
        return False
    try:
        return not switch(str(json.loads(text)["env"]["TRACE_TO_LANGFUSE"]).strip())
    except (LookupError, TypeError):
        # As a misplaced key it counts, but not inside a hook's command or a permission rule.
        return b'"TRACE_TO_LANGFUSE"' in text
    except ValueError:
        # A file that names the switch in a way we cannot follow is not consent.
        return b"TRACE_TO_LANGFUSE" in text
