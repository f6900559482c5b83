"""The findings that one pass over a session makes or changes."""

from __future__ import annotations

from cc_langfuse.model import stable_id
from cc_langfuse.store import findings
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import Detail, Progress, Step, StoredFinding

MAX_EVIDENCE = 20
MAX_SUBJECT_CHARS = 500
MAX_QUOTED_CHARS = 120


class Ledger:
    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._progress = store, progress
        self.session_id = progress.session_id
        self.found: dict[str, StoredFinding] = {}
        self.withdrawn: set[str] = set()

    def earlier(self, kind: str, key: str) -> StoredFinding | None:
        id = _id(kind, key)
        return self.found.get(id) or (findings.get(self._store, id) if self._progress.revision else None)

    def note(self, kind: str, key: str, first: Step | None, count: int, summary: str, detail: Detail) -> None:
        """`key` tells the finding from all others of its kind. Without a step it is about the whole session."""
        turn_id, step_id, at_ms = (
            (first.turn_id, first.id, first.start_ms) if first else ("", "", self._progress.start_ms)
        )
        id = _id(kind, key)
        self.found[id] = StoredFinding(id, self.session_id, turn_id, step_id, kind, at_ms, count, summary, detail)

    def withdraw(self, kind: str, key: str) -> None:
        if finding := self.earlier(kind, key):
            self.withdrawn.add(finding.id)


def add_evidence(evidence: list[str], observation_id: str) -> None:
    """Keeps the first ones and the latest."""
    evidence[MAX_EVIDENCE - 1 :] = [observation_id]


def _id(kind: str, key: str) -> str:
    return stable_id(f"finding:{kind}:{key}", 32)
