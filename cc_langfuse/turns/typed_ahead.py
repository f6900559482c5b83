"""Prompts typed in mid-turn, in the versions that record them only as they enter and leave the queue."""

from __future__ import annotations

import re

from cc_langfuse.transcripts.rows import Prompt, QueueChanged
from cc_langfuse.turns.state import FileState

# From this version on they have a row of their own.
WITH_ATTACHMENTS = (2, 1, 91)
MOST_QUEUED = 100

_version = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})").match


def handed_to_the_model(state: FileState, change: QueueChanged) -> Prompt | None:
    version = _version(state.cli_version)
    if version is None or tuple(map(int, version.groups())) >= WITH_ATTACHMENTS:
        return None
    if change.operation == "enqueue":
        state.queue = [*state.queue[-MOST_QUEUED:], change.prompt]
    elif change.operation == "remove":
        return state.queue.pop(0) if state.queue else None
    else:
        # They start a turn, and get rows there, or were taken back.
        state.queue = []
    return None
