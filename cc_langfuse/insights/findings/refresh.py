"""Brings the findings up to date with the sessions, reading only what is new."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from cc_langfuse.store import findings
from cc_langfuse.store.database import Store

if TYPE_CHECKING:
    from cc_langfuse.insights.findings.analyser import Analyser
    from cc_langfuse.settings import Settings

# Raise it when a rule changes, so that stored sessions are analysed again.
_RULES_VERSION = 2
_SESSIONS_PER_TRANSACTION = 200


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
        from cc_langfuse.insights.findings.analyser import Analyser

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
