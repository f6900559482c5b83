"""Finds observations by their subject."""

from __future__ import annotations

import re

from msgspec import Struct

from cc_langfuse.model import Kind
from cc_langfuse.store.database import Store
from cc_langfuse.store.window import Window, inside, parameters


class Match(Struct, gc=False):
    session_id: str
    project: str
    turn_id: str
    observation_id: str
    at_ms: int
    kind: Kind
    tool: str
    text: str


def matching(store: Store, window: Window, text: str, limit: int) -> list[Match]:
    """The latest first. A turn's own subject repeats its prompt, so it is left out."""
    like = "".join("_" if _needs_folding(letter) else re.sub(r"[%_\\]", r"\\\g<0>", letter) for letter in text)
    conditions = ["o.kind != 'turn'", inside(window), r"o.subject LIKE :like ESCAPE '\'"]
    if any(map(_needs_folding, text)):
        # LIKE ignores case in ASCII only. Text that is all ASCII cannot match, and is cheap to rule out.
        conditions += ["length(o.subject) < length(CAST(o.subject AS BLOB))", "o.subject GLOB :glob"]
    query = f"""
        SELECT o.session_id, s.project, o.turn_id, o.id, o.start_ms, o.kind, o.tool, o.subject FROM (
            SELECT n FROM observations o WHERE {" AND ".join(conditions)} ORDER BY start_ms DESC, n DESC LIMIT :limit
        ) CROSS JOIN observations o USING (n) CROSS JOIN sessions s ON s.id = o.session_id
        ORDER BY o.start_ms DESC, o.n DESC"""
    glob = "".join(f"[{_cases(letter)}]" if _cases(letter) != letter or letter in "*?[" else letter for letter in text)
    given = parameters(window, like=f"%{like}%", glob=f"*{glob}*", limit=limit or -1)
    return [Match(*row) for row in store.db.execute(query, given)]


def _cases(letter: str) -> str:
    forms = (letter, letter.lower(), letter.upper(), letter.upper().lower())
    return "".join({form: None for form in forms if len(form) == 1})


def _needs_folding(letter: str) -> bool:
    return not letter.isascii() and _cases(letter) != letter
