import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.operate.stores import busy_turn, days_ago, exported, state_bytes, store_of, zero_pages
from tests.support.rig import wait_until
from tests.support.sessions import fork


def test_merge_gives_the_same_sessions_with_their_host_once_and_leaves_the_source_alone(rig, laptop):
    busy_turn(laptop.transcript(start=days_ago(3)), "Zeros \0\0\0\0 are text too.")
    laptop.drain()
    before = {path.name: path.read_bytes() for path in laptop.state.iterdir()}

    assert len(rig.json("merge", store_of(laptop))["sessions"]) == 1
    assert rig.json("merge", store_of(laptop))["sessions"] == []

    assert {path.name: path.read_bytes() for path in laptop.state.iterdir()} == before
    merged = exported(rig)
    assert merged == exported(laptop)
    assert {row["host"] for row in merged.values()} == {"laptop"}


def test_a_newer_state_replaces_an_open_one_and_an_older_state_changes_nothing(rig, laptop):
    transcript = laptop.transcript()
    transcript.prompt("Build it.")
    call = transcript.start_tool("Bash", {"command": "make"})
    laptop.run("--once")
    early = shutil.copy(store_of(laptop), laptop.home / "early.db")
    rig.run("merge", early)
    assert [session["activity"] for session in rig.json("status")["sessions"]] == ["idle"]
    transcript.result(call, "built")
    transcript.answer("It builds.")
    transcript.end_turn()
    laptop.drain()

    rig.run("merge", store_of(laptop))

    assert "Nothing new" in rig.run("merge", early).stdout
    assert exported(rig) == exported(laptop)


def test_a_store_is_merged_while_its_watcher_runs(rig, laptop):
    laptop.watch("--no-web")
    laptop.transcript().turn("Only in the log so far.")
    wait_until(lambda: laptop.json("status")["sessions"], "the session")
    rig.run("merge", store_of(laptop))
    assert "Only in the log so far." in {row["input"] for row in exported(rig).values()}


def test_merged_sessions_are_masked_and_priced_by_our_settings_and_never_sent(rig, laptop):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
    transcript = laptop.transcript()
    transcript.prompt(f"Use {secret}")
    transcript.bash(f"echo {secret}", secret, model="house-model")
    laptop.drain(CC_LANGFUSE_REDACT="false")
    assert secret.encode() in state_bytes(laptop)
    prices = rig.home / "prices.toml"
    prices.write_text('["house-model"]\ninput = 1000\noutput = 0\ncache_read = 0\n')
    rig.env["CC_LANGFUSE_PRICES"] = str(prices)

    rig.run("merge", store_of(laptop))

    assert secret.encode() not in state_bytes(rig)
    assert [row["cost_usd"] for row in exported(rig).values() if row["model"]] == [pytest.approx(0.01)]
    assert rig.export("--since", "all") == []


def test_a_damaged_store_gives_what_can_still_be_read(rig, laptop):
    for number in range(30):
        laptop.transcript().turn(f"Task {number}.", f"answer-{number:02} " + "word " * 700)
    laptop.drain()
    whole = exported(laptop)
    zero_pages(store_of(laptop), b"answer-15")

    done = rig.run("merge", store_of(laptop), check=False)

    assert done.returncode == 1
    assert "is damaged" in done.stderr
    intact = [id for id, row in exported(rig).items() if row == whole[id]]
    assert len(whole) * 0.7 < len(intact) < len(whole)


def test_what_is_not_another_store_is_refused(rig):
    rig.drain()
    with closing(sqlite3.connect(rig.home / "other.db")) as other:
        other.execute("CREATE TABLE songs (title)")
    (rig.home / "notes.txt").write_text("hello")
    messages = {
        "other.db": "not a cc-langfuse store",
        "notes.txt": "neither a cc-langfuse store nor an archive",
        "absent.db": "There is no file",
        ".": "holds no archive",
        store_of(rig): "own store",
    }
    for path, message in messages.items():
        done = rig.run("merge", path, check=False)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_a_subagent_joins_the_fork_that_holds_its_turn_here(rig, laptop):
    copy = fork(rig, busy_turn(laptop.transcript(start=days_ago(3))), "new uuids")
    rig.drain()
    laptop.drain()
    rig.run("merge", store_of(laptop))
    assert "Read: cart.py" in rig.run("show", copy.id).stdout


def test_merging_both_ways_gives_both_machines_the_same(rig, laptop):
    for machine in (rig, laptop):
        busy_turn(machine.transcript(start=days_ago(3)))
        machine.drain()
    rig.run("merge", store_of(laptop))
    laptop.run("merge", store_of(rig))
    assert "Nothing new" in rig.run("merge", store_of(laptop)).stdout
    assert exported(rig) == exported(laptop)
    assert [row["usage"]["calls"] for row in rig.json("usage", "--by", "host")["rows"]] == [5, 5]


def test_a_synced_folder_gives_its_host_also_to_sessions_that_were_read_before(rig, laptop):
    rig.env |= {"CC_LANGFUSE_HOSTNAME": "desk", "WATCH_DIRS": f"{rig.projects}:{laptop.projects}"}
    rig.transcript().turn()
    laptop.transcript().turn()
    rig.drain()
    rig.env["CC_LANGFUSE_FOLDER_HOSTS"] = f"{laptop.home}=laptop"
    laptop.transcript().turn()
    rows = rig.json("usage", "--by", "host")["rows"]
    assert {row["key"]: row["usage"]["calls"] for row in rows} == {"desk": 1, "laptop": 2}
