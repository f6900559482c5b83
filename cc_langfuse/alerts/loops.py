"""A live session that is stuck in a loop."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse import figures
from cc_langfuse.alerts.privacy import may_quote
from cc_langfuse.reports.findings import KINDS, Finding, ongoing_loops
from cc_langfuse.settings import Settings
from cc_langfuse.store import alerts
from cc_langfuse.store.alerts import Alert
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import get_session

# A loop whose latest round is older than this is over, or was imported.
LIVE_MS = 10 * 60_000


def loop_alerts(store: Store, settings: Settings, armed_ms: int, now_ms: int) -> Iterator[Alert]:
    since_ms = max(armed_ms, now_ms - LIVE_MS)
    for loop in ongoing_loops(store, since_ms):
        id = f"loop:{loop.id}"
        if alerts.was_raised(store, id) or not alerts.watched_since(store, since_ms, loop.session_id):
            continue
        session = get_session(store, loop.session_id)
        if session and session.activity != "ended":
            text = _describe(loop, session.host, may_quote([session], settings))
            yield Alert(id, loop.kind, now_ms, "A session is stuck in a loop", text, session.id)


def _describe(loop: Finding, host: str, quote: bool) -> str:
    lines = [loop.summary if quote else f"{KINDS[loop.kind]}, {figures.plural(loop.count, 'round')} so far."]
    if loop.usage and loop.usage.calls:
        lines.append(f"Since it began: {figures.tokens(loop.usage)} tokens, cost {figures.cost(loop.usage)}.")
    lines.append(f"Project {loop.project} on {host}." if quote else f"On {host}.")
    return "\n".join([*lines, f"cc-langfuse show {loop.session_id}"])
