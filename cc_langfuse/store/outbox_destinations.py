"""The destinations that this store has sent to, and the window of history that each gets."""

from __future__ import annotations

from msgspec import Struct

from cc_langfuse.store.database import Store

_FIRST_WINDOW = "first_window_ms"


class Destination(Struct, frozen=True):
    # 0 until the server has said which project the keys belong to.
    n: int
    host: str
    project_id: str
    since_ms: int
    probe_before_ms: int = 0
    last_delivery_ms: int = 0


def find_destination(store: Store, route: str) -> Destination | None:
    query = "SELECT d.* FROM routes r JOIN destinations d ON d.n = r.destination WHERE r.digest = ?"
    row = store.db.execute(query, (route,)).fetchone()
    return None if row is None else Destination(*row)


def first_window(store: Store, default_ms: int) -> int:
    """Where the history of a destination that has not answered yet begins."""
    return int(store.get(_FIRST_WINDOW, default_ms))


def keep_first_window(store: Store, destination: Destination) -> None:
    """The window outlives failed attempts, also with other keys or another URL, until some destination is known."""
    if destination.n:
        store.db.execute("DELETE FROM meta WHERE key = ?", (_FIRST_WINDOW,))
    else:
        store.put(_FIRST_WINDOW, destination.since_ms)


def add_destination(store: Store, route: str, new: Destination) -> Destination:
    """Gives the one on record if other keys led to the same project before."""
    store.db.execute(
        "INSERT OR IGNORE INTO destinations (host, project_id, since_ms, probe_before_ms) VALUES (?, ?, ?, ?)",
        (new.host, new.project_id, new.since_ms, new.probe_before_ms),
    )
    known = destination_for_project(store, new.host, new.project_id) or new
    store.db.execute("REPLACE INTO routes VALUES (?, ?)", (route, known.n))
    keep_first_window(store, known)
    return known


def destination_for_project(store: Store, host: str, project_id: str) -> Destination | None:
    row = store.db.execute(
        "SELECT * FROM destinations WHERE host = ? AND project_id = ?", (host, project_id)
    ).fetchone()
    return None if row is None else Destination(*row)
