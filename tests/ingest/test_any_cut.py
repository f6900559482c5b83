"""However a transcript is cut into writes and restarts, the same observations come out; however broken, no crash."""

import json
import random
import shutil
from pathlib import Path

import pytest

from cc_langfuse.transcripts import tail
from tests.support.recording import record
from tests.support.sessions import MODEL, text, tool_use

DEMO = Path(__file__).parents[2] / "transcript_demo"
ODD_VALUES = [None, True, -1, 2**70, 1.5, "", "x", "\ud800", "0001-01-01T00:00:00Z", [], [None], [[]], {}, {"type": 1}]


def improvise(thread, chance, depth=0):
    """A random stretch of work, in the shapes of old and new versions."""
    stop = chance.choice(["tool_use", None])
    for _ in range(chance.randrange(1, 5)):
        step = chance.randrange(6)
        if step == 0:
            calls = [tool_use("Read", {"file_path": f"商店/{n}.py"}) for n in range(3)]
            thread.call({"type": "thinking", "thinking": "Hm."}, text("Reading 🙂"), *calls, stop=stop)
            for call in chance.sample(calls, 3):
                thread.result(call["id"], "text", error=chance.random() < 0.3)
        elif step == 1 and depth < 2:
            call = thread.start_tool("Agent", {"prompt": "Same prompt"}, stop=stop)
            agent = thread.agent(chance.choice([call, None]))
            agent.prompt("Same prompt")
            improvise(agent, chance, depth + 1)
            thread.result(call, "Report", toolUseResult={"status": "completed", "agentId": agent.agent_id})
        elif step == 2:
            thread.api_error()
        elif step == 3:
            thread.row("system", subtype="compact_boundary")
            thread.prompt("Summary", isCompactSummary=True)
        else:
            thread.bash("make", requestId=chance.choice([None, f"req_{chance.getrandbits(128):x}"]), stop=stop)
    thread.answer("Done.", stop=stop and "end_turn")


def lines_in_order(projects):
    """Takes the transcripts away, and gives their lines in the order of their writing."""
    lines = []
    for path in projects.rglob("*.jsonl"):
        when = ""
        for number, line in enumerate(path.read_bytes().splitlines(keepends=True)):
            # A closing total has no time, and comes after all that it counts.
            row = json.loads(line)
            when = max(when, row.get("timestamp", ""))
            lines.append((when, number, path, line))
        path.unlink()
    return [(path, line) for _, _, path, line in sorted(lines)]


def assert_any_cut_gives_the_same(rig, chance, monkeypatch):
    whole = record(rig, state="whole")
    assert sum(one.get("kind") == "tool" for one in whole.values())
    lines = lines_in_order(rig.projects)
    monkeypatch.setattr(tail, "CHUNK_BYTES", chance.choice([300, 4000, 1 << 20]))
    for path, line in lines:
        cut = chance.randrange(len(line) + 1)
        for part in (line[:cut], line[cut:]):
            with path.open("ab") as file:
                file.write(part)
            if chance.random() < 15 / len(lines):
                record(rig, "watch")

    assert record(rig) == whole


@pytest.mark.parametrize("seed", range(20))
def test_any_cut_of_a_random_session(rig, session, monkeypatch, seed):
    chance = random.Random(seed)
    for turn in range(1, 5):
        session.prompt(f"Turn {turn}")
        session.bash("ls")
        improvise(session, chance)
        chance.choice([session.end_turn, lambda: None, lambda n=turn: session.exit({MODEL: (n * 10**5,) * 3})])()

    assert_any_cut_gives_the_same(rig, chance, monkeypatch)


@pytest.mark.parametrize("seed", range(3))
def test_any_cut_of_the_demo(rig, monkeypatch, seed):
    shutil.copytree(DEMO, rig.projects / "demo", copy_function=shutil.copyfile)

    assert_any_cut_gives_the_same(rig, random.Random(seed), monkeypatch)


def mutate(value, chance):
    """Replaces or removes one value somewhere inside."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = chance.choice(keys)
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.8:
        mutate(value[key], chance)
    elif chance.random() < 0.3:
        del value[key]
    else:
        value[key] = chance.choice(ODD_VALUES)


@pytest.mark.parametrize("seed", range(30))
def test_mutated_rows_leave_a_whole_tree(rig, seed):
    chance = random.Random(seed)
    shutil.copytree(DEMO, rig.projects / "demo", copy_function=shutil.copyfile)
    for path in sorted(rig.projects.rglob("*.jsonl")):
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        for row in chance.sample(rows, len(rows) // 3):
            mutate(row, chance)
        for _ in range(len(rows) // 10):
            rows.insert(chance.randrange(len(rows)), chance.choice(rows))
            rows.pop(chance.randrange(len(rows)))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    found = record(rig)

    observations = [one for one in found.values() if "kind" in one]
    assert len(observations) > 20
    for one in observations:
        turn = found[f"turn {one['turn_id']}"]
        assert one.get("final"), one
        assert 0 < one["start_ms"] <= one["end_ms"]
        assert turn["trace_id"] == found[f"turn {turn['root_id']}"]["trace_id"]
        assert turn.get("parent_id", turn["id"]) in found
