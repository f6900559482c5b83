"""Looks into a rig's store."""

import json
from datetime import UTC, datetime, timedelta


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def store_of(rig):
    return rig.state / "langfuse_watcher.db"


def exported(rig, *arguments, **env):
    """Every observation, by id."""
    rows = map(json.loads, rig.run("export", *arguments, **env).stdout.split("\n")[:-1])
    return {row["id"]: row for row in rows}


def state_bytes(rig):
    return b"".join(path.read_bytes() for path in rig.state.rglob("*") if path.is_file())


def busy_turn(transcript, words="Fix the cart."):
    transcript.prompt(words)
    transcript.bash("pytest", "1 failed", error=True)
    transcript.delegate()
    transcript.answer(f"Done: {words}")
    transcript.end_turn()
    return transcript


def zero_pages(path, containing):
    """Damages the file as a bad disk would."""
    data, size = bytearray(path.read_bytes()), 16384
    hit = [start for start in range(size, len(data), size) if containing in data[start : start + size]]
    assert hit
    for start in hit:
        data[start : start + size] = bytes(size)
    path.write_bytes(data)
