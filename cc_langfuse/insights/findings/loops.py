"""One file read and edited over and over, or one command failing again and again."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.insights.figures import one_line
from cc_langfuse.insights.findings.ledger import MAX_QUOTED_CHARS, MAX_SUBJECT_CHARS, Ledger, add_evidence
from cc_langfuse.insights.paths import short_path
from cc_langfuse.store.findings import Detail, Step

# To come back to a file or a command after this long is new work.
_PAUSE_MS = 20 * 60_000
_MAX_STREAKS = 100


class Streak(Struct, array_like=True, gc=False):
    first: Step
    last_ms: int
    rounds: int = 0
    evidence: list[str] = []
    # Whether the file was read since its last edit.
    reread: bool = False


class Loops:
    def __init__(self, ledger: Ledger, streaks: dict[str, Streak], cwd: str, edits: int, failures: int) -> None:
        self._ledger, self._streaks, self._cwd = ledger, streaks, cwd
        self._edit_rounds, self._failure_rounds = edits, failures

    def read(self, step: Step) -> None:
        streak = self._continue(f"file {step.agent_id} {step.text}", step)
        if not streak.rounds:
            streak.first = step
        streak.reread = True

    def edit(self, step: Step) -> None:
        streak = self._streaks.get(f"file {step.agent_id} {step.text}")
        if streak and streak.reread and step.start_ms - streak.last_ms <= _PAUSE_MS:
            streak.reread, streak.last_ms = False, step.end_ms
            streak.rounds += 1
            add_evidence(streak.evidence, step.id)
            if streak.rounds >= self._edit_rounds:
                path = one_line(short_path(step.text, self._cwd), MAX_QUOTED_CHARS)
                self._note("edit_loop", streak, step, f"Read and edited {streak.rounds} times over: {path}")

    def run(self, step: Step, essence: str, *, failed: bool) -> None:
        """`essence` is the same for command lines that differ only in how they trim the output."""
        key = f"command {step.agent_id} {essence}"
        command = step.text
        if failed:
            streak = self._continue(key, step)
            streak.rounds += 1
            add_evidence(streak.evidence, step.id)
            if streak.rounds >= self._failure_rounds:
                summary = f"Failed {streak.rounds} times in a row: {one_line(command, MAX_QUOTED_CHARS)}"
                self._note("failure_loop", streak, step, summary, "failing")
        elif (ended := self._streaks.pop(key, None)) and ended.rounds >= self._failure_rounds:
            add_evidence(ended.evidence, step.id)
            summary = f"Failed {ended.rounds} times in a row, then passed: {one_line(command, MAX_QUOTED_CHARS)}"
            self._note("failure_loop", ended, step, summary, "recovered")

    def _continue(self, key: str, step: Step) -> Streak:
        streak = self._streaks.pop(key, None)
        if streak is None or step.start_ms - streak.last_ms > _PAUSE_MS:
            streak = Streak(replace(step, text="", excerpt=""), 0)
        streak.last_ms = step.end_ms
        self._streaks[key] = streak
        if len(self._streaks) > _MAX_STREAKS:
            del self._streaks[next(iter(self._streaks))]
        return streak

    def _note(self, kind: str, streak: Streak, latest: Step, summary: str, outcome: str = "") -> None:
        detail = Detail(latest.text[:MAX_SUBJECT_CHARS], "", outcome, streak.last_ms, list(streak.evidence))
        self._ledger.note(kind, streak.first.id, streak.first, streak.rounds, summary, detail)
