"""A corrupt store is rebuilt from what is left of it and from the transcripts."""

import sqlite3
from contextlib import closing

import pytest

from cc_langfuse.store.recovery import salvage
from tests.operate.stores import busy_turn, exported, store_of


def zero_first_page_of(path, table):
    with closing(sqlite3.connect(path)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (table,))
    with path.open("r+b") as file:
        file.seek((page - 1) * 16384)
        file.write(bytes(16384))


@pytest.mark.parametrize(
    "lost",
    [
        "observations_by_turn",
        "observations",
        "payloads",
        "turns",
        "cursors",
        "undelivered",
        "folders",
        "session_folders",
    ],
)
def test_nothing_on_disk_is_lost_and_nothing_is_sent_twice(rig, lost):
    transcript = busy_turn(rig.transcript())
    rig.export()
    before = exported(rig)
    kept = store_of(rig).rename(rig.home / "corrupt.db")
    zero_first_page_of(kept, lost)

    assert salvage(kept, store_of(rig)) == (lost == "observations_by_turn")
    transcript.turn("One more.")
    spans = rig.export()

    after = exported(rig)
    assert {id: after[id] for id in before} == before
    assert sorted(span.id for span in spans) == sorted(after)
    assert len(after) == len(before) + 3


def test_sessions_whose_transcripts_are_gone_survive(rig):
    transcript = rig.transcript()
    transcript.turn("Long gone.")
    rig.drain()
    transcript.path.unlink()
    zero_first_page_of(store_of(rig), "files")

    assert "corrupt" in rig.drain().stderr
    assert "Long gone." in {row["input"] for row in exported(rig).values()}
