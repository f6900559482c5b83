"""Brings the findings up to date: takes what is new in each session past every rule."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from cc_langfuse.figures import percent, plural
from cc_langfuse.findings import audit
from cc_langfuse.findings.rules import ApiErrors, Found, Loops, Outage, Streak, add_evidence
from cc_langfuse.settings import Settings
from cc_langfuse.shell.output import error_line
from cc_langfuse.store import findings
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import Detail, Outline, Progress
from cc_langfuse.tools import EDIT_TOOLS, READ_TOOLS, SHELL_TOOLS

if TYPE_CHECKING:
    from cc_langfuse.settings import Settings


# Below this, a high share of failures is chance.
_MIN_FAILURES = 5
# Raise it when a rule changes, so that stored sessions are analysed again.
_RULES_VERSION = 2
_SESSIONS_PER_TRANSACTION = 200


class _State(Struct, array_like=True):
    """What one pass hands to the next. It does not grow with the session."""

    streaks: dict[str, Streak] = {}
    outages: dict[str, Outage] = {}
    calls: list[str] = []
    failures: list[str] = []
    # Commands that printed an error, but whose line succeeded.
    hidden_failures: int = 0
    last_call_ms: int = 0


_decode_state = msgspec.json.Decoder(_State).decode


class Analyser:
    def __init__(self, store: Store, settings: Settings, progress: Progress) -> None:
        self.progress = progress
        self.ledger = Found(store, progress)
        self.command_names: list[tuple[int, str]] = []
        self.excerpts: list[tuple[int, str]] = []
        self._settings = settings
        self._state = _decode_state(progress.state) if progress.state else _State()
        rounds = settings.edit_loop_rounds, settings.failure_loop_rounds
        self._loops = Loops(self.ledger, self._state.streaks, progress.cwd, *rounds)
        self._api_errors = ApiErrors(self.ledger, self._state.outages)

    def read(self, steps: Iterable[Outline]) -> None:
        """A final step comes once. An open one comes in every pass, so nothing may count it."""
        calls_before = self.progress.tool_calls
        for step in steps:
            if step.kind == "generation":
                self._api_errors.response(step)
            elif step.kind == "tool":
                self._tool_call(step)
            elif step.final and step.kind == "event":
                self._api_errors.error(step)
            elif step.final and not step.agent_id:
                self.progress.prompts += 1
        if self.progress.tool_calls > calls_before:
            self._judge_session()
        self.progress.state = msgspec.json.encode(self._state)

    def _tool_call(self, step: Outline) -> None:
        if step.tool in SHELL_TOOLS:
            self._command(step)
        if not step.final:
            return
        self.progress.tool_calls += 1
        self._state.last_call_ms = step.end_ms
        add_evidence(self._state.calls, step.id)
        if step.level == "ERROR":
            self.progress.failed_calls += 1
            add_evidence(self._state.failures, step.id)
        if step.tool == "Grep" and step.excerpt:
            self.excerpts.append((step.n, step.excerpt))
            audit.note_access(self.ledger, step, step.excerpt, "read", self.progress.cwd)
        elif step.tool in READ_TOOLS and step.text:
            self._loops.read(step)
            audit.note_access(self.ledger, step, step.text, "read", self.progress.cwd)
        elif step.tool in EDIT_TOOLS and step.text:
            self.progress.edits += step.level == "DEFAULT"
            self._loops.edit(step)
            audit.note_access(self.ledger, step, step.text, "write", self.progress.cwd)

    def _command(self, step: Outline) -> None:
        line = audit.understand(step)
        if line.risk:
            audit.note_risk(self.ledger, step, *line.risk)
        if step.final:
            self.command_names += [(step.n, name) for name in line.names]
            if error := "" if line.only_shows else error_line(step.excerpt):
                self.excerpts.append((step.n, error))
                self._state.hidden_failures += 1
                add_evidence(self._state.failures, step.id)
            if step.level != "WARNING":
                self._loops.run(step, line.essence, failed=step.level == "ERROR" or bool(error and line.hides_status))
            for path, access in line.files:
                audit.note_access(self.ledger, step, path, access, self.progress.cwd)

    def _judge_session(self) -> None:
        progress, settings, state = self.progress, self._settings, self._state
        key, calls, failed = progress.session_id, progress.tool_calls, progress.failed_calls + state.hidden_failures
        if calls > settings.inefficient_calls and progress.edits < settings.inefficient_edits:
            summary = f"Likely inefficient: {calls} tool calls and {plural(progress.edits, 'edit')}"
            detail = Detail(last_ms=state.last_call_ms, evidence=state.calls)
            self.ledger.note("inefficient_session", key, None, calls, summary, detail)
        elif progress.revision:
            self.ledger.withdraw("inefficient_session", key)
        if failed >= _MIN_FAILURES and failed / calls >= settings.error_share:
            how = "failed or printed errors" if state.hidden_failures else "failed"
            summary = f"Likely inefficient: {failed} of {calls} tool calls {how} ({percent(failed / calls)})"
            detail = Detail(last_ms=state.last_call_ms, evidence=state.failures)
            self.ledger.note("error_dense_session", key, None, failed, summary, detail)
        elif progress.revision:
            self.ledger.withdraw("error_dense_session", key)


def refresh_findings(store: Store, settings: Settings, budget_s: float | None = None) -> bool:
    """Analyses the sessions that changed. True when none is left; with a budget it stops soon after that time."""
    deadline = time.monotonic() + (float("inf") if budget_s is None else budget_s)
    rules = _rules(settings)
    if findings.position(store)[0] != rules:
        findings.start_over(store, rules)
    while True:
        rules_in_use, cursor = findings.position(store)
        if rules_in_use != rules:
            # A process with other thresholds has taken over. To take it back would undo its work, for ever.
            return True
        # Read before the sessions: whatever is written from here on has a later revision.
        up_to = store.revision
        waiting = findings.pending(store, cursor, _SESSIONS_PER_TRANSACTION)
        if not waiting:
            return True

        done = []
        for progress in waiting:
            if progress.revision and findings.has_late_result(store, progress):
                progress = findings.start_session_over(store, progress)
            done.append(analyser := Analyser(store, settings, progress))
            analyser.read(findings.new_steps(store, progress, up_to))
            if time.monotonic() >= deadline:
                break
        finished = len(done) == len(waiting) < _SESSIONS_PER_TRANSACTION
        with store.transaction():
            if findings.position(store) != (rules, cursor):
                finished = False
            else:
                # Sessions can share a revision, so the cursor stops short of the last one's.
                _save(store, done, up_to, min(up_to, up_to if finished else done[-1].progress.session_revision - 1))
        if finished or time.monotonic() >= deadline:
            return finished


def has_other_thresholds(store: Store, settings: Settings) -> bool:
    """Whether `refresh_findings` would replace findings that were made with other settings."""
    return findings.position(store)[0] not in ("", _rules(settings))


def _rules(s: Settings) -> str:
    thresholds = s.inefficient_calls, s.inefficient_edits, s.error_share, s.edit_loop_rounds, s.failure_loop_rounds
    return str((_RULES_VERSION, *thresholds))


def _save(store: Store, done: list[Analyser], up_to: int, cursor: int) -> None:
    untouched = findings.untouched(store, (each.progress for each in done))
    done = [each for each in done if each.progress.session_id in untouched]
    found = {finding.id: finding for each in done for finding in each.ledger.found.values()}
    # A session that was read from its start keeps only what was found this time.
    earlier = findings.standing_ids(store, (each.progress.session_id for each in done if not each.progress.revision))
    findings.withdraw(store, earlier.union(*(each.ledger.withdrawn for each in done)) - found.keys())
    findings.save(store, found.values())
    findings.keep_excerpts(store, (excerpt for each in done for excerpt in each.excerpts))
    names = (name for each in done for name in each.command_names)
    findings.save_progress(store, (each.progress for each in done), names, up_to, cursor)
