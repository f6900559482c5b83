"""Asks what the project already holds of sessions that another store may have sent, such as one that was lost."""

from __future__ import annotations

import time
from collections import defaultdict

from cc_langfuse.export.api import IDS_PER_QUERY, NoReadBack
from cc_langfuse.export.backlog import Backlog
from cc_langfuse.export.errands import NEVER, Lane
from cc_langfuse.export.run import Run
from cc_langfuse.model import Session
from cc_langfuse.store.outbox import Outbox
from cc_langfuse.store.outbox_queries import first_traces

# While sessions are still being read, this long is left between probes for a batch to gather.
GATHER_S = 5.0


class Probe:
    def __init__(self, run: Run, backlog: Backlog, unwatched_until_ms: int) -> None:
        """A session that began before `unwatched_until_ms` was not seen to begin here, so it may be a copy."""
        self._run, self._backlog, self._unwatched_until_ms = run, backlog, unwatched_until_ms
        self._due: set[str] = set()
        self._asked: list[str] = []
        self.lane = Lane(run.wake, self._record, run.fail)

    def clears(self, session_id: str) -> bool:
        """Whether the session may be sent. If not, it is asked about soon."""
        if session_id in self._backlog.begun or self._run.api.transport.collector:
            return True
        if not self._may_be_there(self._backlog.sessions[session_id]):
            return True
        self._due.add(session_id)
        return False

    def _may_be_there(self, session: Session) -> bool:
        destination = self._backlog.destination
        return (
            session.start_ms < destination.probe_before_ms
            # Older history was not there when the project was found empty, and no store sends it unasked.
            or destination.since_ms <= session.start_ms < self._unwatched_until_ms
            or session.host != self._run.settings.host
        )

    def _record(self, found: dict[str, list[str]]) -> None:
        outbox = Outbox(self._run.store, self._backlog.destination.n)
        with self._run.writing():
            outbox.keep_found(found)
            outbox.begin_sessions(self._asked)
        self._backlog.begun.update(self._asked)
        self._run.progress_at = time.monotonic()

    def launch(self) -> float:
        if self.lane.busy:
            return NEVER
        self._due = {id for id in self._due if id in self._backlog.sessions and id not in self._backlog.begun}
        if not (due := list(self._due)):
            return NEVER
        gathering = len(due) < IDS_PER_QUERY and not (self._run.reading_done or self.lane.backoff.failure)
        ask_at = max(self.lane.backoff.next_try_at, self.lane.started_at + GATHER_S if gathering else 0)
        if time.monotonic() < ask_at:
            return ask_at
        due.sort(key=lambda id: self._backlog.sessions[id].end_ms, reverse=True)
        sessions = self._asked = due[:IDS_PER_QUERY]
        traces = first_traces(self._run.store, sessions)
        self.lane.start(lambda: self._look(sessions, traces))
        return NEVER

    def _look(self, sessions: list[str], traces: list[str]) -> dict[str, list[str]]:
        """Span ids by trace."""
        api, found = self._run.api, defaultdict(list)

        def collect(session_ids: list[str]) -> None:
            for span in api.spans("sessionId", session_ids):
                found[span.trace_id or ""].append(span.id)

        try:
            collect(sessions)
            # A fork begins with a copy of history that was sent under its original's session, which may be gone.
            owners = {span.session_id for span in api.spans("traceId", [t for t in traces if t not in found])}
            collect([owner for owner in owners.difference(sessions) if owner])
        except NoReadBack:
            pass
        return found
