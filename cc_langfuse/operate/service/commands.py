"""Calls a service manager's own program."""

from __future__ import annotations

import shlex
import subprocess

from cc_langfuse.errors import UserError

TIMEOUT_S = 60


def ask(*command: str) -> str | None:
    """What the command printed, or None if it failed."""
    try:
        return run(*command, advice="")
    except UserError:
        return None


def run(*command: str, advice: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"`{shlex.join(command)}` failed: {error}. {advice}") from None
    if done.returncode:
        reason = done.stderr.strip().rstrip(".") or f"exit status {done.returncode}"
        raise UserError(f"`{shlex.join(command)}` failed: {reason}. {advice}")
    return done.stdout.strip()
