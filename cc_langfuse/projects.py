"""What a working directory says about its project."""

from __future__ import annotations

import json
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
    folder, home = Path(cwd), Path.home()
    if not folder.is_absolute() or "\0" in cwd:
        return False
    folders = [above for above in (folder, *folder.parents) if above == folder or not home.is_relative_to(above)]
    try:
        return any(_turns_off(file) for above in folders for file in (above / ".claude").glob("settings*.json"))
    except OSError:
        return False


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
