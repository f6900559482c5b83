import json

import pytest

from tests.support.rig import wait_until

HOSTILE = '<at user_id="all"></at> <!channel> *bold* & @here'


def test_feishu_is_known_by_its_url_and_gets_plain_text(rig, webhook):
    url = webhook.url.replace("/hook/", "/open-apis/bot/v2/hook/")
    assert "feishu" in rig.run("alerts", "test", CC_LANGFUSE_WEBHOOK_URL=url, CC_LANGFUSE_HOSTNAME=HOSTILE).stdout
    [element] = webhook.messages[0]["card"]["elements"]
    assert element["text"] == {"tag": "plain_text", "content": f"Alerts from {HOSTILE} arrive here."}


def test_slack_gets_no_mention_or_markup(rig, webhook):
    rig.run("alerts", "test", CC_LANGFUSE_WEBHOOK_FORMAT="slack", CC_LANGFUSE_HOSTNAME=HOSTILE)
    [message] = webhook.messages
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    assert "&lt;!channel&gt; *bold* &amp;" in message["blocks"][1]["text"]["text"]
    assert "<" not in json.dumps(message)
    assert "@here" not in message["text"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, b'{"code": 19024, "msg": "made-up-token"}'), "add cc-langfuse to its keywords"),
        ((200, b"<html>made-up-token</html>"), "not Feishu's"),
        ((403, b"made-up-token"), "HTTP 403"),
    ],
)
def test_a_refusal_is_explained_without_the_url(rig, webhook, answer, message):
    webhook.answers.append(answer)
    done = rig.run("alerts", "test", check=False, CC_LANGFUSE_WEBHOOK_FORMAT="feishu")
    assert done.returncode == 1
    assert message in done.stderr
    assert "made-up-token" not in done.stderr


def test_without_a_webhook_alerts_are_off(rig):
    assert "CC_LANGFUSE_WEBHOOK_URL" in rig.run("alerts", "test", check=False).stderr


def test_a_hanging_webhook_delays_neither_export_nor_the_stop_and_its_url_is_kept_nowhere(rig, webhook):
    langfuse = rig.langfuse
    webhook.may_answer.clear()
    watcher = rig.watch("--no-web", CC_LANGFUSE_DEBUG="true")
    transcript = rig.transcript()
    transcript.prompt("Make it pass.")
    for _ in range(3):
        transcript.bash("make test", "1 failed", error=True)
    wait_until(lambda: webhook.messages, "the alert")

    transcript.bash("make clean")
    wait_until(lambda: len(langfuse.named("Tool: Bash")) == 4, "the next span")
    watcher.terminate()

    assert watcher.wait() == 0
    assert webhook.kinds == ["failure_loop"]
    assert "no answer" in rig.json("status")["alert_error"]
    for file in (rig.home / "output", *rig.state.glob("langfuse_watcher*")):
        assert b"made-up-token" not in file.read_bytes()
