from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from cc_langfuse import figures

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def call_at(rig, time, cwd="/home/dev/shop", branch="main", **options):
    """A session whose one model call begins exactly at `time`."""
    session = rig.transcript(start=datetime.fromisoformat(time) - timedelta(seconds=1), cwd=cwd, branch=branch)
    session.turn(**options)
    return session


def calls_by(rig, by, *options, **env):
    return {row["key"]: row["usage"]["calls"] for row in rig.json("usage", "--by", by, *options, **env)["rows"]}


def test_totals_by_model_are_those_that_langfuse_received(rig):
    split = {"ephemeral_5m_input_tokens": 40, "ephemeral_1h_input_tokens": 60}
    cached = {"input_tokens": 7, "output_tokens": 9, "cache_creation_input_tokens": 100, "cache_creation": split}
    session = rig.transcript(start=START)
    session.prompt("Look.")
    session.delegate()
    session.bash("ls", usage=cached, model="claude-opus-4-5")
    session.answer("Done.", usage={"input_tokens": 5, "output_tokens": 6, "cache_creation_input_tokens": 11})
    session.exit({"claude-haiku-4-5": (5000, 700, 9000)})
    received = Counter()
    for span in rig.export("--since", "all"):
        for bucket, tokens in span.usage.items():
            received[span.model, bucket.removesuffix("_5m").removesuffix("_1h")] += tokens
    names = {"input": "input", "output": "output", "input_cache_read": "cache_read"}
    names["input_cache_creation"] = "cache_write"
    rows = rig.json("usage", "--by", "model")["rows"]
    reported = Counter({(row["key"], b): row["usage"][f"{name}_tokens"] for row in rows for b, name in names.items()})
    assert reported == Counter({key: tokens for key, tokens in received.items() if key[1] != "total"})
    assert reported["claude-opus-4-5", "input_cache_creation"] == 100


def test_unknown_is_never_zero_and_a_local_model_is_free(rig, tmp_path):
    (prices := tmp_path / "prices.toml").write_text('["qwen3:*"]\ninput = 0\noutput = 0\n')
    rig.env["CC_LANGFUSE_PRICES"] = str(prices)
    session = rig.transcript(start=START)
    session.turn(usage={"input_tokens": 100_000, "output_tokens": 0, "cache_read_input_tokens": 100_000})
    session.turn(model="house-model")
    session.turn(model="qwen3:8b")
    session.turn(model="gateway", usage={"input_tokens": 0, "output_tokens": 0})
    lines = {
        line.split()[0]: line.split()[-3:] for line in rig.run("usage", "--by", "model").stdout.splitlines() if line
    }
    assert lines["claude-sonnet-4-5"] == ["200k", "50%", "$0.33"]
    assert lines["house-model"] == ["330", "97%", "unknown"]
    assert lines["qwen3:8b"] == ["330", "97%", "free"]
    assert lines["gateway"] == ["unknown", "-", "unknown"]
    assert lines["Total"] == ["201k+?", "50%", "$0.33+?"]
    report = rig.json("usage", "--by", "model")
    rows = {row["key"]: row["usage"] for row in report["rows"]}
    assert [rows[model]["cost_usd"] for model in ("house-model", "gateway", "qwen3:8b")] == [None, None, 0]
    assert rows["gateway"]["total_tokens"] is rows["gateway"]["input_tokens"] is None
    assert (report["total"]["unknown_usage_calls"], report["total"]["unpriced_calls"]) == (1, 1)
    assert "$0.33+?" in rig.run("sessions").stdout
    assert "$0.33+?" in rig.run("report", "--until", "2026-03-02").stdout


@pytest.mark.parametrize(
    ("zone", "midnight"),
    [
        ("Asia/Kathmandu", "2026-03-02T00:00+05:45"),
        ("America/St_Johns", "2026-03-09T00:00-02:30"),
        ("Australia/Lord_Howe", "2026-04-06T00:00+10:30"),
        # The clocks skip this midnight.
        ("America/Santiago", "2026-09-06T01:00-03:00"),
    ],
)
def test_days_are_cut_at_local_midnight(rig, zone, midnight):
    begin = datetime.fromisoformat(midnight)
    for time in (begin - timedelta(days=100, hours=12), begin - timedelta(milliseconds=1), begin, begin):
        call_at(rig, time.isoformat())
    day, before = str(begin.date()), str(begin.date() - timedelta(days=1))
    days = calls_by(rig, "day", "--timezone", zone)
    assert list(days.items())[1:] == [(before, 1), (day, 2)]
    assert calls_by(rig, "day", TZ=zone) == days
    assert calls_by(rig, "day", "--since", day, "--until", day, TZ=zone) == {day: 2}
    assert calls_by(rig, "day", "--since", before, "--until", before, "--timezone", zone) == {before: 1}


def test_an_hour_that_the_clocks_repeat_comes_twice(rig):
    for time in ("2026-11-01T01:30-04:00", "2026-11-01T01:30-05:00"):
        call_at(rig, time)
    assert calls_by(rig, "hour", TZ="America/New_York") == {"2026-11-01T01:00-04:00": 1, "2026-11-01T01:00-05:00": 1}
    assert calls_by(rig, "hour", TZ="Asia/Kathmandu") == {"2026-11-01T11:00+05:45": 1, "2026-11-01T12:00+05:45": 1}


def test_the_other_groupings(rig):
    first = call_at(rig, "2026-02-28T12:00Z")
    call_at(rig, "2026-03-01T12:00Z", branch="fix")
    call_at(rig, "2026-03-02T12:00Z", cwd="/home/dev/商店")
    rig.env["CC_LANGFUSE_HOSTNAME"] = "desk"
    assert calls_by(rig, "week") == {"2026-02-23": 2, "2026-03-02": 1}
    assert calls_by(rig, "month") == {"2026-02": 1, "2026-03": 2}
    assert calls_by(rig, "project") == {"shop": 2, "商店": 1}
    assert calls_by(rig, "branch", "--project", "SHOP") == {"main": 1, "fix": 1}
    assert calls_by(rig, "session", "--until", "2026-02-28") == {first.id: 1}
    assert calls_by(rig, "host") == {"desk": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since", "last week"], "--since is 'last week'. Give a date such as"),
        (["--since", "2026-03-03", "--until", "2026-03-02"], "is not before --until"),
        (["--timezone", "Mars/Base"], "an IANA time zone"),
        (["--project", "caf\udce9"], "Set your terminal to UTF-8"),
    ],
)
def test_bad_options_name_the_cause(rig, options, message):
    done = rig.run("usage", *options, check=False)
    assert done.returncode == 1
    assert message in done.stderr


def test_figures_round_without_surprises():
    assert [figures.count(n) for n in (9999, 12_345, 999_499, 999_500, 10**9)] == [
        "9,999",
        "12.3k",
        "999k",
        "1.00M",
        "1.00B",
    ]
    assert [figures.duration(ms) for ms in (999, 59_960, 3_599_600)] == ["999ms", "1m 00s", "1h 00m"]
