"""A tool call's arguments, and the diff that an edit's arguments amount to."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

import msgspec

from cc_langfuse.model import Observation

# Matching lines takes quadratic time, so past this many the whole of each side is shown.
MOST_MATCHED_LINES = 400
CONTEXT_LINES = 2
# The arguments that the diff stands in for.
DIFFED = frozenset({"old_string", "new_string", "edits", "content", "new_source"})


def arguments_of(call: Observation) -> dict[str, object]:
    try:
        return msgspec.json.decode(call.input, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return {"input": call.input} if call.input else {}


def diff_of(arguments: dict[str, object]) -> Iterator[str]:
    """Lines that start with a plus, a minus or a space; `@` parts one change from the next."""
    edits = arguments.get("edits")
    for index, edit in enumerate(edits if isinstance(edits, list) else [arguments]):
        if isinstance(edit, dict):
            if index:
                yield "@"
            new = edit.get("new_string") or edit.get("content") or edit.get("new_source")
            yield from _compare(str(edit.get("old_string") or "").splitlines(), str(new or "").splitlines())


def _compare(old: list[str], new: list[str]) -> Iterator[str]:
    if min(len(old), len(new)) > MOST_MATCHED_LINES or set(old).isdisjoint(new) or old == new:
        yield from ("-" + line for line in old)
        yield from ("+" + line for line in new)
        return
    # Past the two lines that would name the files, and the heading of the first hunk.
    for line in islice(unified_diff(old, new, n=CONTEXT_LINES), 3, None):
        yield "@" if line.startswith("@") else line
