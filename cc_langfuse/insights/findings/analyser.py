"""Takes a session's new steps past every rule, going on from where the last pass stopped."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from cc_langfuse.insights.figures import percent, plural
from cc_langfuse.insights.findings import audit
from cc_langfuse.insights.findings.api_errors import ApiErrors, Outage
from cc_langfuse.insights.findings.ledger import Ledger, add_evidence
from cc_langfuse.insights.findings.loops import Loops, Streak
from cc_langfuse.insights.findings.output import error_line
from cc_langfuse.insights.tools import EDIT_TOOLS, READ_TOOLS, SHELL_TOOLS
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.findings import Detail, Progress, Step

# Below this, a high share of failures is chance.
_MIN_FAILURES = 5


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
        self.ledger = Ledger(store, progress)
        self.command_names: list[tuple[int, str]] = []
        self.excerpts: list[tuple[int, str]] = []
        self._settings = settings
        self._state = _decode_state(progress.state) if progress.state else _State()
        rounds = settings.edit_loop_rounds, settings.failure_loop_rounds
        self._loops = Loops(self.ledger, self._state.streaks, progress.cwd, *rounds)
        self._api_errors = ApiErrors(self.ledger, self._state.outages)

    def read(self, steps: Iterable[Step]) -> None:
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

    def _tool_call(self, step: Step) -> None:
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

    def _command(self, step: Step) -> None:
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
