"""Writes `format_<N>.tar.gz` and `.jsonl.gz`.

Run it once, when a store format is released: python -m tests.store.make_fixture

The store holds a delivered session whose transcript is gone, and a turn that stops inside a subagent's tool call.
The transcripts beside it already have the rest of that turn. The archive holds the first session.
"""

import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from cc_langfuse.store.database import SCHEMA_VERSION
from tests.support.rig import Rig
from tests.support.sessions import MODEL

HOME = "/home/dev"
OLD, OPEN = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"


def move_home(store: Path, old: str, new: str):
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute("UPDATE files SET path = replace(path, ?, ?)", (old, new))
        db.execute("UPDATE meta SET value = replace(value, ?1, ?2) WHERE instr(value, ?1)", (old, new))
        db.execute("VACUUM")


def write_sessions(rig):
    old = rig.transcript(id=OLD, start=datetime(2026, 12, 1, 9, tzinfo=UTC))
    old.prompt("Clean up 商店.")
    old.bash("git push --force", "rejected", error=True)
    old.delegate()
    old.answer("Cleaned.")
    old.exit({MODEL: (60, 100, 1500)})
    rig.export("--since", "all")
    shutil.rmtree(old.path.parent)

    session = rig.transcript(id=OPEN, start=datetime(2026, 12, 2, 9, tzinfo=UTC))
    session.prompt("Build it.")
    launch = session.start_tool("Agent", {"prompt": "Run make"})
    agent = session.agent(launch)
    agent.prompt("Run make")
    build = agent.start_tool("Bash", {"command": "make"}, stop=None)
    rig.run("--once", TRACE_TO_LANGFUSE="false")
    agent.result(build, "built")
    agent.answer("It builds.")
    session.result(launch, "It builds.")
    session.answer("Built.")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        rig.env |= {"CC_LANGFUSE_HOSTNAME": "laptop", "CC_LANGFUSE_USER_ID": "dev", "CC_LANGFUSE_TAGS": "then"}
        write_sessions(rig)
        store = rig.state / "langfuse_watcher.db"
        move_home(store, folder, HOME)
        with tarfile.open(Path(__file__).with_name(f"format_{SCHEMA_VERSION}.tar.gz"), "w:gz") as archive:
            archive.add(store, "state/langfuse_watcher.db", filter=anonymous)
            archive.add(rig.projects, "projects", filter=anonymous)
        move_home(store, HOME, folder)
        rig.run("prune", "--older-than", "1d")
        shutil.copy(next(rig.state.rglob(f"{OLD}.*")), Path(__file__).with_name(f"format_{SCHEMA_VERSION}.jsonl.gz"))


if __name__ == "__main__":
    main()
