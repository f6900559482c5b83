"""What a release stored opens, whole, in every later one. Never rewrite a fixture: add a migration."""

import json
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from cc_langfuse.store import database
from cc_langfuse.store.database import SCHEMA_VERSION, Store, StoreError, no_progress
from tests.store.make_fixture import HOME, OLD, OPEN, move_home


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*.tar.gz")), ids=lambda path: path.name)
def upgraded(rig, request):
    with tarfile.open(request.param) as archive:
        archive.extractall(rig.home / ".claude", filter="data")
    move_home(rig.state / "langfuse_watcher.db", HOME, str(rig.home))
    return rig


def test_its_sessions_findings_and_deliveries_are_all_there(upgraded):
    rows = [json.loads(line) for line in upgraded.run("export", OLD).stdout.splitlines()]

    assert Counter(row["kind"] for row in rows) == {"turn": 1, "prompt": 1, "agent": 1, "generation": 6, "tool": 3}
    assert [row["input"] for row in rows if row["kind"] == "prompt"] == ["Clean up 商店."]
    assert "git push --force" in upgraded.run("findings").stdout
    assert {session["id"]: session["turn_count"] for session in upgraded.json("status")["sessions"]} == {
        OLD: 1,
        OPEN: 0,
    }


def test_its_open_turn_goes_on_with_the_same_ids(upgraded):
    spans = upgraded.export("--since", "all", CC_LANGFUSE_USER_ID="now")

    ours = [span for span in spans if span.session_id == OPEN]
    assert sorted(span.output for span in ours if span.kind in ("tool", "agent")) == sorted(
        ["built", "It builds.", "It builds.", "Built."]
    )
    # Labels are those of the run that first sent the trace.
    assert {(span.session_id, span.attributes["user.id"]) for span in spans} == {(OLD, "dev"), (OPEN, "now")}
    assert sum(span.usage.get("input", 0) for span in spans) == 100
    # A new store gives the same ids, so it finds that Langfuse has them all.
    assert "0 spans sent" in upgraded.drain("--since", "all", "--state-dir", "new").stdout


def test_a_migration_commits_whole_or_not_at_all(upgraded, tmp_path, monkeypatch):
    schema, path = shutil.copytree(database.SCHEMA_FOLDER, tmp_path / "schema"), upgraded.settings().store_path
    monkeypatch.setattr(database, "SCHEMA_FOLDER", schema)
    monkeypatch.setattr(database, "SCHEMA_VERSION", SCHEMA_VERSION + 1)
    script, step = schema / f"{SCHEMA_VERSION + 1}_notes.sql", "ALTER TABLE sessions ADD note TEXT DEFAULT 'none';\n"

    script.write_text(step + "NOT SQL;\n")
    with pytest.raises(StoreError):
        Store(path, migrate=no_progress)
    script.write_text(step)

    with Store(path, migrate=no_progress) as store:
        assert store.db.execute("SELECT note FROM sessions").fetchall() == [("none",)] * 2
        assert store.db.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION + 1,)
