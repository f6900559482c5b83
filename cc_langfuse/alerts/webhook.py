"""Posts one alert in the shape that the webhook's service wants. No message here names the URL: it is a secret."""

from __future__ import annotations

import logging
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx2
import msgspec

from cc_langfuse.delivery.http import trusted
from cc_langfuse.errors import UserError
from cc_langfuse.model import now_ms
from cc_langfuse.redaction import cut
from cc_langfuse.settings import Settings
from cc_langfuse.store.alerts import Alert

TIMEOUT_S = 10
MAX_ANSWER_BYTES = 65_536
# Feishu takes 20 kB a message, and a character can take four bytes.
MAX_TEXT_CHARS = 4500
SLACK_SECTION_CHARS = 2900
FEISHU_FIXES = {
    19001: "the URL is not a bot's; check CC_LANGFUSE_WEBHOOK_URL",
    19021: "the bot wants signed messages; secure it with the keyword cc-langfuse instead",
    19022: "this machine's address is not on the bot's list",
    19024: "the bot wants a keyword; add cc-langfuse to its keywords",
    11232: "too many messages",
}


class WebhookError(Exception):
    def __init__(self, reason: str, *, retry: bool) -> None:
        super().__init__(reason)
        # Only where the message surely did not arrive, and later it might.
        self.retry = retry


class _FeishuAnswer(msgspec.Struct):
    code: int | None = None
    older_code: int | None = msgspec.field(default=None, name="StatusCode")


def webhook_format(settings: Settings) -> str:
    if settings.webhook_format != "auto":
        return settings.webhook_format
    url = urlsplit(settings.webhook_url)
    if "/open-apis/bot/" in url.path:
        return "feishu"
    return "slack" if url.hostname in ("hooks.slack.com", "hooks.slack-gov.com") else "json"


def post_alert(alert: Alert, settings: Settings) -> None:
    shape = webhook_format(settings)
    status, answer = _post(settings, {"feishu": _for_feishu, "slack": _for_slack, "json": _as_json}[shape](alert))
    if not 200 <= status < 300:
        passing = status in (408, 429) or status >= 500
        fix = "" if passing else "; check CC_LANGFUSE_WEBHOOK_URL and CC_LANGFUSE_WEBHOOK_FORMAT"
        raise WebhookError(f"it answered HTTP {status}{fix}", retry=passing)
    if shape == "feishu":
        _check_feishu(answer)


def _post(settings: Settings, body: object) -> tuple[int, bytes]:
    # They would log the URL, or parts of it.
    for library in ("httpx2", "httpcore2"):
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        with (
            _client(settings) as client,
            client.stream("POST", settings.webhook_url, json=body) as response,
        ):
            return response.status_code, next(response.iter_bytes(MAX_ANSWER_BYTES), b"")
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise WebhookError(f"it cannot be reached ({type(error).__name__})", retry=True) from None
    except (httpx2.InvalidURL, UnicodeError):
        raise WebhookError("CC_LANGFUSE_WEBHOOK_URL is not a valid URL", retry=False) from None
    except httpx2.HTTPError as error:
        raise WebhookError(f"no answer came ({type(error).__name__}); it may have arrived", retry=False) from None


def _client(settings: Settings) -> httpx2.Client:
    try:
        return httpx2.Client(timeout=TIMEOUT_S, verify=trusted(settings))
    except UserError as error:
        raise WebhookError(str(error).rstrip("."), retry=False) from None
    except (ImportError, ValueError, httpx2.InvalidURL):
        raise WebhookError("the proxy in HTTPS_PROXY or ALL_PROXY cannot be used", retry=False) from None


def _check_feishu(answer: bytes) -> None:
    """Feishu reports failure inside a 200."""
    try:
        found = msgspec.json.decode(answer, type=_FeishuAnswer)
    except msgspec.DecodeError:
        found = _FeishuAnswer()
    code = found.older_code if found.code is None else found.code
    if code is None:
        raise WebhookError("its answer is not Feishu's; check CC_LANGFUSE_WEBHOOK_FORMAT", retry=False)
    if code:
        raise WebhookError(
            f"Feishu refused it with code {code}: {FEISHU_FIXES.get(code, 'see its manual')}", retry=True
        )


def send_test_message(settings: Settings) -> str:
    """Gives the format that it was sent in."""
    if not settings.webhook_url:
        raise UserError(f"Alerts are off. Set CC_LANGFUSE_WEBHOOK_URL in {settings.settings_file}.")
    at_ms = now_ms()
    try:
        post_alert(Alert(f"test:{at_ms}", "test", at_ms, "Test", f"Alerts from {settings.host} arrive here."), settings)
    except WebhookError as error:
        raise UserError(f"The webhook did not take the message: {error}.") from None
    return webhook_format(settings)


def _heading(alert: Alert) -> str:
    return f"cc-langfuse: {alert.title}"


def _for_feishu(alert: Alert) -> object:
    # A text message would act on <at> tags and links. A card's plain text does not.
    text = {"tag": "plain_text", "content": cut(alert.text, MAX_TEXT_CHARS)}
    header = {"title": {"tag": "plain_text", "content": _heading(alert)}}
    return {"msg_type": "interactive", "card": {"header": header, "elements": [{"tag": "div", "text": text}]}}


def _for_slack(alert: Alert) -> object:
    def plain(text: str) -> object:
        return {"type": "plain_text", "text": text, "emoji": False}

    text = cut(alert.text, MAX_TEXT_CHARS).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    parts = [text[start : start + SLACK_SECTION_CHARS] for start in range(0, len(text), SLACK_SECTION_CHARS)]
    blocks = [
        {"type": "header", "text": plain(_heading(alert))},
        *({"type": "section", "text": plain(p)} for p in parts),
    ]
    return {"text": _heading(alert), "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _as_json(alert: Alert) -> object:
    time = datetime.fromtimestamp(alert.at_ms / 1000, UTC).isoformat(timespec="seconds")
    fields = {"id": alert.id, "kind": alert.kind, "time": time, "session_id": alert.session_id or None}
    return {"source": "cc-langfuse", **fields, "title": alert.title, "text": alert.text}
