"""The part of the store that a report looks at, as SQL conditions."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from cc_langfuse.store.database import Store

END_OF_TIME = 2**62
# A condition on a session. It needs `parameters(window)`.
OF_PROJECT = "(:project = '' OR project = :project COLLATE NOCASE)"


class Window(Struct, frozen=True):
    since_ms: int = 0
    # Exclusive.
    until_ms: int = END_OF_TIME
    # A project's name, in any letter case; empty for all.
    project: str = ""

    @property
    def is_timed(self) -> bool:
        return self.since_ms > 0 or self.until_ms < END_OF_TIME


def inside(window: Window, time: str = "o.start_ms", session: str = "o.session_id") -> str:
    """A condition on two columns. It needs `parameters(window)`."""
    conditions = [f"{time} >= :since AND {time} < :until" if window.is_timed else "1"]
    if window.project:
        # The plus keeps the planner to one pass over the table, which beats a look-up for each session.
        conditions.append(f"+{session} IN (SELECT id FROM sessions WHERE project = :project COLLATE NOCASE)")
    return " AND ".join(conditions)


def parameters(window: Window, **more: object) -> dict[str, object]:
    return {"since": window.since_ms, "until": window.until_ms, "project": window.project, **more}


def utc_offset(offsets: Sequence[tuple[int, int]]) -> str:
    """The zone's offset at `o.start_ms`, from pairs of the time at which an offset begins and that offset."""
    (_, first), *later = offsets
    cases = " ".join(f"WHEN o.start_ms >= {begin:d} THEN {offset:d}" for begin, offset in reversed(later))
    return f"(CASE {cases} ELSE {first:d} END)" if later else f"({first:d})"


def time_span(store: Store, window: Window) -> tuple[int, int]:
    """The window, narrowed to the times at which sessions ran."""
    query = f"SELECT min(nullif(start_ms, 0)), max(end_ms) FROM sessions WHERE {OF_PROJECT}"
    first, last = store.db.execute(query, parameters(window)).fetchone()
    return max(window.since_ms, first or 0), min(window.until_ms, last or 0)


def projects(store: Store) -> list[str]:
    """The latest used first."""
    return [name for (name,) in store.db.execute("SELECT project FROM sessions GROUP BY 1 ORDER BY max(end_ms) DESC")]


def has_sessions(store: Store, project: str = "") -> bool:
    query = f"SELECT 1 FROM sessions WHERE {OF_PROJECT} LIMIT 1"
    return store.db.execute(query, {"project": project}).fetchone() is not None
