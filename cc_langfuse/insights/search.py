"""Looks for a text in prompts, answers, commands and file names."""

from __future__ import annotations

import re

from cc_langfuse.errors import UserError
from cc_langfuse.insights.figures import one_line
from cc_langfuse.insights.selection import Selection
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Match, matching

MAX_QUERY_CHARS = 1000
_EXCERPT_CHARS = 200
_LEAD_CHARS = 12


def search(store: Store, selection: Selection, text: str, limit: int = 0) -> list[Match]:
    """The text is literal, and letter case is ignored. The latest first, each cut to the part that matched."""
    if not text.strip() or len(text) > MAX_QUERY_CHARS:
        raise UserError(f"Give a text of 1 to {MAX_QUERY_CHARS:,} characters to search for.")
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    matches = matching(store, selection, text, limit)
    for match in matches:
        start = max(0, found.start() - _LEAD_CHARS) if (found := pattern.search(match.text)) else 0
        match.text = ("…" if start else "") + one_line(match.text[start:], _EXCERPT_CHARS + len(text))
    return matches
