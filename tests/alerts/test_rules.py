"""When alerts fire, by a clock that the test sets."""

from datetime import UTC, datetime, timedelta

import pytest

from cc_langfuse.alerts.alerter import Alerter
from cc_langfuse.findings.analyser import refresh_findings
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.store.alerts import latest_error
from cc_langfuse.store.database import Store

WEDNESDAY = datetime(2026, 3, 11, 12, tzinfo=UTC)
SUNDAY = datetime(2026, 3, 15, 12, tzinfo=UTC)


class Watch:
    """What the daemon does for alerts, one step at a time."""

    def __init__(self, rig, now=WEDNESDAY, **env):
        self.rig, self.now = rig, now
        self.settings = rig.settings(**{"CC_LANGFUSE_TIMEZONE": "UTC", **env})
        self.restart()

    def restart(self):
        self.alerter = Alerter(self.settings, clock=lambda: int(self.now.timestamp() * 1000))
        self.check(minutes=0)

    def check(self, minutes=10):
        self.now += timedelta(minutes=minutes)
        with Store(self.settings.store_path) as store:
            Reader(store, self.settings, Scope(self.settings.watch_dirs)).catch_up()
            refresh_findings(store, self.settings)
            self.alerter.check(store)
            return latest_error(store)


def spend(rig, when, tokens):
    rig.transcript(start=when).turn(usage={"input_tokens": tokens - 1, "output_tokens": 1})


def loop(rig, when, command="make test", **options):
    transcript = rig.transcript(start=when, **options)
    transcript.prompt("Make it pass.")
    for _ in range(3):
        transcript.bash(command, "1 failed", error=True)
    return transcript


def test_each_daily_limit_fires_once_a_day_also_across_restarts(rig, webhook):
    watch = Watch(rig, CC_LANGFUSE_DAILY_TOKEN_LIMIT="1000", CC_LANGFUSE_DAILY_COST_LIMIT="0.1")
    for tokens, kinds in ((1000, []), (2, ["daily_tokens"]), (50_000, ["daily_tokens", "daily_cost"])):
        spend(rig, watch.now, tokens)
        watch.check()
        watch.restart()
        assert webhook.kinds == kinds
    assert "1,002 tokens" in webhook.messages[0]["text"]

    watch.check(minutes=24 * 60)
    assert len(webhook.messages) == 2
    spend(rig, watch.now, 2000)
    watch.check()
    assert webhook.messages[2]["id"] == "daily_tokens:2026-03-12"


def test_the_default_limit_is_the_80th_percentile_of_recent_active_days(rig, webhook):
    for days, tokens in {1: 100, 2: 200, 4: 300, 7: 400, 9: 500, 20: 600, 40: 9000}.items():
        spend(rig, WEDNESDAY - timedelta(days=days), tokens)
    watch = Watch(rig)
    spend(rig, watch.now, 490)
    watch.check()
    assert webhook.messages == []
    spend(rig, watch.now, 20)
    watch.check()
    [message] = webhook.messages
    assert "past 500 tokens" in message["text"]


def test_too_few_days_give_no_default_limit(rig, webhook):
    spend(rig, WEDNESDAY - timedelta(days=1), 100)
    watch = Watch(rig)
    spend(rig, watch.now, 100_000)
    watch.check()
    assert webhook.messages == []


def test_imported_history_fires_nothing(rig, webhook):
    night = SUNDAY + timedelta(hours=9)
    loop(rig, night - timedelta(minutes=2))
    watch = Watch(rig, night, CC_LANGFUSE_DAILY_TOKEN_LIMIT="1")
    loop(rig, night - timedelta(days=2))
    watch.check(minutes=1)
    assert webhook.messages == []


def test_a_merged_session_fires_nothing(rig, webhook):
    watch = Watch(rig, CC_LANGFUSE_DAILY_TOKEN_LIMIT="1")
    transcript = loop(rig, watch.now)
    rig.run("--once", "--state-dir", "other")
    transcript.path.unlink()
    rig.run("merge", "other/langfuse_watcher.db")
    watch.check(minutes=1)
    assert webhook.messages == []


def test_a_loop_fires_once_and_only_while_it_is_live(rig, webhook):
    watch = Watch(rig)
    loop(rig, watch.now, "over by now")
    watch.check(minutes=30)
    loop(rig, watch.now, "recovers").bash("recovers")
    stuck = loop(rig, watch.now)
    watch.check(minutes=1)
    stuck.bash("make test", "1 failed", error=True)
    watch.restart()

    [message] = webhook.messages
    assert (message["kind"], message["session_id"]) == ("failure_loop", stuck.id)
    assert "make test" in message["text"]
    assert "cost $" in message["text"] or "cost <$" in message["text"]


@pytest.mark.parametrize("env", [{"CC_LANGFUSE_METADATA_ONLY": "true"}, {"CC_LANGFUSE_EXCLUDE_PROJECTS": "diary"}])
def test_text_that_may_not_be_sent_is_not_quoted(rig, webhook, env):
    watch = Watch(rig, SUNDAY, **env)
    loop(rig, watch.now, "confess", cwd="/home/dev/diary")
    watch.check(minutes=1)
    watch.check(minutes=9 * 60)
    assert webhook.kinds == ["failure_loop", "weekly_report"]
    assert "confess" not in str(webhook.messages)
    assert "diary" not in str(webhook.messages)


@pytest.mark.parametrize("hours_late", [0, 14])
def test_the_weekly_report_comes_on_sunday_night_or_on_waking(rig, webhook, hours_late):
    loop(rig, WEDNESDAY - timedelta(days=1))
    watch = Watch(rig, CC_LANGFUSE_TIMEZONE="Asia/Shanghai")
    # 19:50 in Shanghai.
    watch.now = SUNDAY - timedelta(minutes=20)
    watch.check()
    assert webhook.messages == []
    watch.check(minutes=10 + 60 * hours_late)
    watch.restart()

    [message] = webhook.messages
    for fact in ("2026-03-09 to 2026-03-15", "Sessions: 1 (0)", "Tokens: 990 (0)", "make test (3)"):
        assert fact in message["text"]


@pytest.mark.parametrize(
    ("answers", "attempts", "error"),
    [
        ([(503, b""), (429, b"")], 3, ""),
        ([(500, b"")] * 9, 6, "HTTP 500"),
        ([(404, b"")], 1, "HTTP 404"),
        ([(0, b"")], 1, "may have arrived"),
    ],
)
def test_retries_are_bounded_and_only_for_what_did_not_arrive(rig, webhook, answers, attempts, error):
    watch = Watch(rig)
    loop(rig, watch.now)
    webhook.answers.extend(answers)
    watch.check(minutes=1)
    watch.restart()
    assert len(webhook.messages) == 1
    found = [watch.check(minutes=61) for _ in range(8)][-1]
    assert len(webhook.messages) == attempts
    assert error in found if error else not found
