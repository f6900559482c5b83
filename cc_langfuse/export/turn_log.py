"""The log's account of traces: a line for each, or one for many during a backfill."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable

from cc_langfuse.export.backlog import Backlog
from cc_langfuse.store.outbox_queries import Place
from cc_langfuse.store.records import get_turn

MOST_LINES = 20

log = logging.getLogger(__name__)


def log_started(backlog: Backlog, roots: Collection[Place]) -> None:
    if backlog.rules.streaming:
        _log("streaming trace started", backlog, roots)


def log_settled(backlog: Backlog, places: Iterable[Place]) -> None:
    """For the turns that an answer was about. Call it once the backlog shows that answer."""
    closed = {place.root_id: place for place in places if place.closed}
    if closed:
        unfinished = backlog.unfinished_among(closed)
        _log("emitted", backlog, [place for root, place in closed.items() if root not in unfinished])
        _log("partial emit", backlog, [place for root, place in closed.items() if root in unfinished])


def _log(what: str, backlog: Backlog, places: Collection[Place]) -> None:
    if len(places) > MOST_LINES:
        log.info("%s: %d turns of %d sessions", what, len(places), len({place.session_id for place in places}))
        return
    for place in places:
        if root := get_turn(backlog.store, place.root_id):
            log.info("%s: turn %d of session %s, trace %s", what, root.number, place.session_id, place.trace_id)
