"""What a merge asks of the store, beyond the ordinary writing. Call those that write inside a transaction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from cc_langfuse.model import Observation
from cc_langfuse.store.database import Store
from cc_langfuse.store.pruning import HAS_TEXT
from cc_langfuse.store.records import as_json

_IN_LIST = "IN (SELECT value FROM json_each(?))"


class Held(Struct, frozen=True, gc=False):
    """How far an observation of ours has come."""

    final: bool
    end_ms: int
    has_text: bool

    def is_behind(self, other: Observation) -> bool:
        """A final model call never changes, but late rows can complete a turn or a tool call."""
        if self.final and other.kind not in ("turn", "agent", "tool"):
            return False
        return (other.final, other.end_ms) > (self.final, self.end_ms)


def held_observations(store: Store, ids: Iterable[str]) -> dict[str, Held]:
    query = (
        f"SELECT id, ready > 0, end_ms, {HAS_TEXT} FROM observations o JOIN payloads p USING (n) WHERE id {_IN_LIST}"
    )
    return {row[0]: Held(*row[1:]) for row in store.db.execute(query, (as_json(ids),))}


def turn_owners(store: Store, ids: Iterable[str]) -> dict[str, str]:
    return dict(store.db.execute(f"SELECT id, session_id FROM turns WHERE id {_IN_LIST}", (as_json(ids),)))


def forgotten_among(store: Store, ids: Iterable[str]) -> set[str]:
    return {id for (id,) in store.db.execute(f"SELECT id FROM forgotten_ids WHERE id {_IN_LIST}", (as_json(ids),))}


def launch_end(store: Store, launch_id: str) -> int | None:
    row = store.db.execute("SELECT end_ms FROM launches WHERE id = ?", (launch_id,)).fetchone()
    return None if row is None else int(row[0])


def restore_text(store: Store, observations: Sequence[Observation]) -> None:
    for revision, o in enumerate(observations, store.take_revisions(len(observations))):
        store.db.execute(
            """UPDATE payloads SET thinking = ?, input = ?, output = ?, metadata = json_remove(metadata, '$.archived')
            WHERE n = (SELECT n FROM observations WHERE id = ?)""",
            (o.thinking, o.input, o.output, o.id),
        )
        store.db.execute("UPDATE observations SET subject = ?, revision = ? WHERE id = ?", (o.subject, revision, o.id))
        store.db.execute("UPDATE turns SET revision = ? WHERE id = ?", (revision, o.turn_id))
