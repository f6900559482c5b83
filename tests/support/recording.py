"""Runs the reader inside the test's own process, for tests that need hundreds of runs or a clock of their own."""

import msgspec

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.store import sessions
from cc_langfuse.store.database import Store


def record(rig, mode="finalize", state="state"):
    """As a new process would, reads all that is new. Gives every turn and observation in the store, by id."""
    settings = rig.settings(CC_LANGFUSE_STATE_DIR=str(rig.home / ".claude" / state))
    with Store(settings.store_path) as store:
        reader = Reader(store, settings, Scope(settings.watch_dirs), mode)
        reader.catch_up()
        assert not reader.tally.problems
        return contents(store)


def contents(store):
    found = {}
    for session in sessions.sessions_changed(store):
        for turn in sessions.turns_of(store, session.id):
            # Sending fixes these, and reading does not.
            turn.labelled, turn.labels = False, msgspec.structs.replace(turn.labels, project="")
            found[f"turn {turn.id}"] = turn
        found |= {one.id: one for one in sessions.observations_of(store, session.id, payloads=True)}
    return msgspec.to_builtins(found)
