"""The findings of one pass over a session, and the rules that follow a run of calls: loops and API errors."""

from __future__ import annotations

import re

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.figures import one_line
from cc_langfuse.model import FAILURES, FINDING_SUBJECT_CHARS, QUOTED_CHARS, stable_id
from cc_langfuse.paths import short_path
from cc_langfuse.store import findings
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import Detail, Outline, Progress, StoredFinding

MAX_EVIDENCE = 20
# To come back to a file or a command after this long is new work.
_PAUSE_MS = 20 * 60_000
_MAX_STREAKS = 100
# The first that fits the message wins.
_CAUSES = (
    ("overloaded", "Overloaded", r"^529|overloaded"),
    ("rate_limit", "Rate limit", r"^429|rate.?limit|usage limit|limit reached|hit your .*limit"),
    ("unknown_model", "Unknown model", r"^404.*model|model.*(not.found|not exist)|(unknown|invalid|selected) model"),
    ("authentication", "Not authorised", r"^40[13]|authenticat|api key|/login"),
    ("server_error", "Server error", r"^5\d\d|server error"),
    ("bad_request", "Request refused", r"^4\d\d|too long"),
    ("no_response", "No response", r"no response|empty.* response"),
    ("connection", "Connection failed", r"connect|timed? ?out|socket"),
    ("other", "API error", ""),
)
_ENDINGS = {"recovered": "a retry recovered", "failed": "it ended the turn", "retrying": "no answer followed"}


class Found:
    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._progress = store, progress
        self.session_id = progress.session_id
        self.findings: dict[str, StoredFinding] = {}
        self.withdrawn: set[str] = set()

    def earlier(self, kind: str, key: str) -> StoredFinding | None:
        id = _id(kind, key)
        return self.findings.get(id) or (findings.get(self._store, id) if self._progress.revision else None)

    def note(self, kind: str, key: str, first: Outline | None, count: int, summary: str, detail: Detail) -> None:
        """`key` tells the finding from all others of its kind. Without an observation it is about the whole session."""
        turn_id, observation_id, at_ms = (
            (first.turn_id, first.id, first.start_ms) if first else ("", "", self._progress.start_ms)
        )
        id = _id(kind, key)
        self.findings[id] = StoredFinding(
            id, self.session_id, turn_id, observation_id, kind, at_ms, count, summary, detail
        )

    def withdraw(self, kind: str, key: str) -> None:
        if finding := self.earlier(kind, key):
            self.withdrawn.add(finding.id)


def add_evidence(evidence: list[str], observation_id: str) -> None:
    """Keeps the first ones and the latest."""
    evidence[MAX_EVIDENCE - 1 :] = [observation_id]


def _id(kind: str, key: str) -> str:
    return stable_id(f"finding:{kind}:{key}", 32)


class Streak(Struct, array_like=True, gc=False):
    first: Outline
    last_ms: int
    rounds: int = 0
    evidence: list[str] = []
    # Whether the file was read since its last edit.
    reread: bool = False


class Loops:
    def __init__(self, found: Found, streaks: dict[str, Streak], cwd: str, edits: int, failures: int) -> None:
        self._found, self._streaks, self._cwd = found, streaks, cwd
        self._edit_rounds, self._failure_rounds = edits, failures

    def read(self, outline: Outline) -> None:
        streak = self._continue(f"file {outline.agent_id} {outline.text}", outline)
        if not streak.rounds:
            streak.first = outline
        streak.reread = True

    def edit(self, outline: Outline) -> None:
        streak = self._streaks.get(f"file {outline.agent_id} {outline.text}")
        if streak and streak.reread and outline.start_ms - streak.last_ms <= _PAUSE_MS:
            streak.reread, streak.last_ms = False, outline.end_ms
            streak.rounds += 1
            add_evidence(streak.evidence, outline.id)
            if streak.rounds >= self._edit_rounds:
                path = one_line(short_path(outline.text, self._cwd), QUOTED_CHARS)
                self._note("edit_loop", streak, outline, f"Read and edited {streak.rounds} times over: {path}")

    def run(self, outline: Outline) -> None:
        key = f"command {outline.agent_id} {outline.command_id}"
        command = outline.text
        if outline.outcome in FAILURES:
            streak = self._continue(key, outline)
            streak.rounds += 1
            add_evidence(streak.evidence, outline.id)
            if streak.rounds >= self._failure_rounds:
                summary = f"Failed {streak.rounds} times in a row: {one_line(command, QUOTED_CHARS)}"
                self._note("failure_loop", streak, outline, summary, "failing")
        elif (ended := self._streaks.pop(key, None)) and ended.rounds >= self._failure_rounds:
            add_evidence(ended.evidence, outline.id)
            summary = f"Failed {ended.rounds} times in a row, then passed: {one_line(command, QUOTED_CHARS)}"
            self._note("failure_loop", ended, outline, summary, "recovered")

    def _continue(self, key: str, outline: Outline) -> Streak:
        streak = self._streaks.pop(key, None)
        if streak is None or outline.start_ms - streak.last_ms > _PAUSE_MS:
            streak = Streak(replace(outline, text=""), 0)
        streak.last_ms = outline.end_ms
        self._streaks[key] = streak
        if len(self._streaks) > _MAX_STREAKS:
            del self._streaks[next(iter(self._streaks))]
        return streak

    def _note(self, kind: str, streak: Streak, latest: Outline, summary: str, outcome: str = "") -> None:
        detail = Detail(latest.text[:FINDING_SUBJECT_CHARS], "", outcome, streak.last_ms, list(streak.evidence))
        self._found.note(kind, streak.first.id, streak.first, streak.rounds, summary, detail)


class Outage(Struct, array_like=True, gc=False):
    first: Outline
    latest: Outline
    errors: int = 0
    evidence: list[str] = []


class ApiErrors:
    def __init__(self, found: Found, outages: dict[str, Outage]) -> None:
        """`outages` holds the one that each thread is in, if any."""
        self._found, self._outages = found, outages

    def error(self, outline: Outline) -> None:
        outage = self._outages.get(outline.agent_id)
        if outage is None or outage.first.turn_id != outline.turn_id:
            outage = self._outages[outline.agent_id] = Outage(outline, outline)
        outage.latest = outline
        outage.errors += 1
        add_evidence(outage.evidence, outline.id)
        self._note(outage, "failed" if outline.level == "ERROR" else "retrying")

    def response(self, outline: Outline) -> None:
        outage = self._outages.get(outline.agent_id)
        if outage and outline.end_ms > outage.latest.end_ms:
            del self._outages[outline.agent_id]
            if outline.turn_id == outage.first.turn_id:
                add_evidence(outage.evidence, outline.id)
                self._note(outage, "recovered")

    def _note(self, outage: Outage, outcome: str) -> None:
        message = outage.latest.text[:FINDING_SUBJECT_CHARS]
        rule, cause = next((rule, cause) for rule, cause, pattern in _CAUSES if re.search(pattern, message.lower()))
        times = f" {outage.errors} times" if outage.errors > 1 else ""
        summary = f"{cause}{times}; {_ENDINGS[outcome]}: {one_line(message, QUOTED_CHARS)}"
        detail = Detail(message, rule, outcome, outage.latest.end_ms, list(outage.evidence))
        self._found.note("api_error", outage.first.id, outage.first, outage.errors, summary, detail)
