"""The list of sessions, and how long sessions last."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from cc_langfuse.insights.selection import Selection
from cc_langfuse.model import Activity, Session
from cc_langfuse.store import findings, reports
from cc_langfuse.store.database import Store
from cc_langfuse.store.reports import Totals

_SHORT_MS, _LONG_MS = 10 * 60_000, 40 * 60_000
_BANDS = ("under 10 min", "10 to 40 min", "over 40 min")
# Past this many sessions, one pass over all calls beats a look-up for each.
_FEW_SESSIONS = 2000


class SessionRow(Struct, gc=False):
    id: str
    title: str
    project: str
    branch: str
    host: str
    activity: Activity
    start_ms: int
    end_ms: int
    # Counts over the whole session, as of the last `refresh_findings`.
    prompts: int
    tool_calls: int
    failed_calls: int
    edits: int
    # How many there are of each kind.
    findings: dict[str, int]
    # Within the selection.
    usage: Totals


class LengthBand(Struct):
    label: str
    sessions: int
    # None where no call's usage is known.
    tokens: int | None
    token_share: float | None
    unknown_usage_calls: int


def list_sessions(store: Store, selection: Selection, limit: int = 0) -> list[SessionRow]:
    """The latest active first. A limit of 0 gives all."""
    return describe_sessions(store, reports.latest_sessions(store, selection, limit), selection)


def describe_sessions(store: Store, sessions: Sequence[Session], selection: Selection) -> list[SessionRow]:
    ids = [session.id for session in sessions] if len(sessions) <= _FEW_SESSIONS else None
    if ids is not None:
        used = reports.totals_of_sessions(store, selection, ids)
    else:
        used = reports.totals_by_label(store, selection, "session")
    counts, found, nothing = findings.counts_of(store, ids), findings.kinds_by_session(store, ids), Totals()
    return [
        SessionRow(
            *(s.id, s.title, s.project, s.branch, s.host, s.activity, s.start_ms, s.end_ms),
            *counts.get(s.id, (0, 0, 0, 0)),
            findings=found.get(s.id, {}),
            usage=used.get(s.id, nothing),
        )
        for s in sessions
    ]


def session_lengths(store: Store, selection: Selection) -> list[LengthBand]:
    """A session lasts from its first row to its last."""
    found = reports.sizes_by_length(store, selection, _SHORT_MS, _LONG_MS)
    sizes = [found.get(band, (0, 0, 0)) for band in range(len(_BANDS))]
    total = sum(tokens or 0 for _, tokens, _ in sizes)
    return [
        LengthBand(label, count, tokens, tokens / total if total and tokens is not None else None, unknown)
        for label, (count, tokens, unknown) in zip(_BANDS, sizes, strict=True)
    ]
