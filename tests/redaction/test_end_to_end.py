"""The demo and the benchmark's histories, through the command."""

import json
from pathlib import Path

import pytest

from benchmarks.history import Author, History
from transcript_demo.generate_streaming_transcript import SESSION_ID

DEMO = Path(__file__).parents[2] / "transcript_demo" / f"{SESSION_ID}.jsonl"


def send_demo(rig, **env):
    langfuse = rig.langfuse
    rig.run("--transcript", DEMO, "--once", "--no-watch", **env)
    return langfuse.spans


def total_cost(spans):
    details = (span.attributes.get("langfuse.observation.cost_details") for span in spans)
    return sum(json.loads(cost)["total"] for cost in details if cost)


def test_the_demo_arrives_whole_masked_and_at_its_own_total(rig):
    spans = send_demo(rig)
    names = [span.name for span in spans]
    assert sum(name.startswith("Claude Code - Turn") for name in names) == 4
    assert sum(name.startswith("Subagent[") for name in names) == 3
    assert names.count("API Error") == 2
    assert total_cost(spans) == pytest.approx(json.loads(DEMO.read_text().splitlines()[-1])["totalCostUSD"])
    sent = str([span.attributes for span in spans])
    stored = b"".join(path.read_bytes() for path in rig.state.iterdir() if path.is_file())
    assert "postgres://ledgerly:[REDACTED]@staging-db" in sent
    for secret in "made-up-password-123", "demo-0000-not-a-real-key":
        assert secret in DEMO.read_text()
        assert secret not in sent
        assert secret.encode() not in stored


def test_own_patterns_and_prices_come_from_the_users_files(rig):
    config = rig.home / ".config" / "cc-langfuse"
    config.mkdir(parents=True)
    (config / "env").write_text("CC_LANGFUSE_REDACT_PATTERNS='Berlin\n(?i)staging-db\\.[a-z.]+'\n")
    (config / "prices.toml").write_text('["claude-*"]\ninput = 0\noutput = 1\n')
    spans = send_demo(rig)
    sent = str([span.attributes for span in spans])
    assert "Berlin" not in sent
    assert "staging-db" not in sent
    billed = json.loads(DEMO.read_text().splitlines()[-1])["modelUsage"].values()
    assert total_cost(spans) == pytest.approx(sum(model["outputTokens"] for model in billed) / 1e6)


@pytest.mark.parametrize("setting", ["CC_LANGFUSE_REDACT_PATTERNS", "CC_LANGFUSE_PRICES"])
def test_a_bad_pattern_or_table_stops_the_run(rig, setting):
    refused = rig.run("--transcript", DEMO, "--once", "--no-watch", check=False, **{setting: "(absent"})
    assert refused.returncode != 0
    assert setting in refused.stderr


def test_every_call_of_a_generated_history_is_delivered(rig):
    Author(rig.projects, 1).history(2_000_000)
    rows = [json.loads(line) for path in History(rig.projects).files for line in path.read_bytes().splitlines()]
    names = [span.name for span in rig.export("--watch-dir", rig.projects)]
    assert sum(name.startswith("Claude Response") for name in names) == sum(
        row["type"] == "api-request" for row in rows
    )
