"""The settings, and the folders that they name."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from cc_langfuse.errors import UserError
from cc_langfuse.figures import plural
from cc_langfuse.operate.doctor.check import Check, ok, problem, some, warning
from cc_langfuse.operate.settings_file import VARIABLE_OF
from cc_langfuse.redaction import Redactor
from cc_langfuse.settings import VARIABLES, Settings
from cc_langfuse.settings.load import read_settings_file
from cc_langfuse.transcripts import layout

KNOWN_NAMES = [name for variable in VARIABLES for name in variable.names]


def check_settings(settings: Settings) -> Iterator[Check]:
    file = settings.settings_file
    stored = read_settings_file(file) if file.exists() else {}
    yield ok(f"Settings file: {file}{'' if file.exists() else ' (there is none)'}")
    if any(stored.get(name) for variable in VARIABLES if variable.secret for name in variable.names):
        yield from check_private(file, "600")
    for field, origin in settings.origins.items():
        source = {"flag": "a flag", "environment": "the environment", str(file): "the file"}.get(origin.source)
        yield ok(f"{origin.variable} {_shown(field, origin.text)}, from {source or origin.source}")
        in_file = {stored[name].strip() for name in VARIABLE_OF[field].names if stored.get(name)}
        if origin.source == "environment" and in_file and origin.text not in in_file:
            yield warning(
                f"{origin.variable} in the environment hides another value in the file, which a service would use.",
                "Unset it, or make the two agree.",
            )
    yield ok("All other settings are at their defaults.")
    yield from _misspelt({*stored, *os.environ}.difference(KNOWN_NAMES))
    if not settings.redact:
        yield warning("Secrets in transcripts are not masked.", "Unset CC_LANGFUSE_REDACT.")
    try:
        settings.redactor()
        settings.price_list()
    except UserError as error:
        yield problem(str(error))


def check_private(path: Path, mode: str) -> Iterator[Check]:
    if os.name == "posix" and path.stat().st_mode & 0o077:
        yield warning(f"Other users have access to {path}.", f"chmod {mode} {shlex.quote(str(path))}")


def _shown(field: str, text: str) -> str:
    if VARIABLE_OF[field].secret:
        return "is set (not shown)"
    if field in ("base_url", "otlp_endpoint"):
        return "= " + re.sub(r"(?<=//).*@", "(hidden)@", re.sub(r"\?.*", "?(hidden)", text))
    return "= " + Redactor(True).mask(text)


def _misspelt(names: set[str]) -> Iterator[Check]:
    for name in sorted(names):
        ours = name.startswith("CC_LANGFUSE_") and not name.startswith("CC_LANGFUSE_TEST_")
        close = get_close_matches(name.upper(), KNOWN_NAMES, 1, 0.8 if ours else 0.92)
        if ours or close:
            fix = f"Did you mean {close[0]}?" if close else "docs/settings.md lists the settings."
            yield warning(f"{name} is not a setting, and has no effect.", fix)


def check_folders(settings: Settings) -> Iterator[Check]:
    for folder in settings.watch_dirs:
        errors: list[OSError] = []
        paths = [path for path, _ in layout.walk(str(folder), errors)]
        unreadable = [str(error.filename) for error in errors] + [p for p in paths if not os.access(p, os.R_OK)]
        elsewhere = "If Claude Code keeps its transcripts elsewhere, set CLAUDE_CONFIG_DIR or WATCH_DIRS."
        if unreadable:
            yield problem(f"Cannot read {some(unreadable)}.", "Make them readable for this user.")
        elif paths:
            yield ok(f"{folder}: {plural(len(paths), 'transcript file')}")
        elif folder.is_dir():
            yield warning(f"{folder} holds no transcript yet.", elsewhere)
        elif "watch_dirs" in settings.origins:
            yield problem(f"{folder} is not a folder.", f"Correct {settings.origins['watch_dirs'].variable}.")
        else:
            yield warning(f"{folder} does not exist yet. Claude Code makes it at the first prompt.", elsewhere)
