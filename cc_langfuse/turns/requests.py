"""A thread's attempts to call the model.

Their rows are written apart from the conversation: one can come after its own reply, or ahead of the prompt and of
the reply before it. So they are matched by id and time, never by their place in the file.
"""

from __future__ import annotations

from itertools import pairwise

from cc_langfuse.model import API_ERROR, Observation, stable_id
from cc_langfuse.transcripts.rows import Request
from cc_langfuse.turns.changes import Changes
from cc_langfuse.turns.state import Thread

# More than this without a reply are retries, not rows that ran ahead.
MOST_OPEN = 3


def note_request(thread: Thread, request: Request, changes: Changes) -> bool:
    """Gives whether it is still to be answered."""
    call = thread.call
    if call and (request.uuid == call.request_ref or request.at_ms < call.observation.end_ms):
        return False
    thread.requests.append(request)
    if len(thread.requests) > MOST_OPEN:
        report_retries(thread, thread.requests[:2], changes)
        del thread.requests[0]
    return True


def end_requests(thread: Thread, at_ms: int, changes: Changes, answered: str = "") -> int:
    """Ends those that were sent by then. Gives the time of the one that was `answered`, or zero."""
    if not thread.requests:
        return 0
    asked_ms = next((request.at_ms for request in thread.requests if request.uuid == answered), 0)
    at_ms = asked_ms or at_ms
    report_retries(thread, [request for request in thread.requests if request.at_ms <= at_ms], changes)
    thread.requests = [request for request in thread.requests if request.at_ms > at_ms]
    return asked_ms


def report_retries(thread: Thread, requests: list[Request], changes: Changes) -> None:
    """In an interactive session a retry leaves no other trace than one more request."""
    for failed, again in pairwise(requests):
        if failed.source == again.source and thread.turn:
            id, at_ms = stable_id(f"retry {failed.uuid}"), failed.at_ms
            status = "No response was recorded, and the request was sent again"
            changes.touch(Observation(id, thread.turn.id, "event", API_ERROR, at_ms, at_ms, True, "WARNING", status))
