"""How far delivery has come, from the store alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from cc_langfuse.delivery.endpoint import destination_of, endpoint_of
from cc_langfuse.delivery.pending import Backlog
from cc_langfuse.delivery.recorded import LastRun, last_error, last_run, unsent_pipes
from cc_langfuse.delivery.rules import rules_for
from cc_langfuse.model import Scope
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.outbox import Destination, incomplete_sessions, last_sent, one_moment, spans_by_id, turn_counts
from cc_langfuse.store.sessions import turns_of

TurnState = Literal["local", "waiting", "streaming", "delivered", "set_aside"]


class SetAside(Struct, frozen=True):
    span_id: str
    name: str
    trace_id: str
    session_id: str
    at_ms: int
    reason: str


class DeliveryStatus(Struct, frozen=True):
    # Empty when nothing is sent, or ever was.
    host: str = ""
    # Spans that wait; of them, those in flight or with an unknown outcome.
    backlog: int = 0
    unconfirmed: int = 0
    # Sessions that `--since all` would add.
    older_sessions: int = 0
    last_delivery_ms: int | None = None
    last_error: str = ""
    last_error_ms: int | None = None
    # Whether that error still stands in the way.
    failing: bool = False
    set_aside: list[SetAside] = []
    # By session; one that is not here has none.
    turn_counts: dict[str, int] = {}


class TurnDelivery(Struct, frozen=True):
    # `local`: it is not to be sent. `streaming`: all so far has arrived, and the turn is open.
    state: TurnState
    # Of the trace in Langfuse, once part of the turn was sent there.
    url: str = ""


def delivery_status(
    store: Store,
    settings: Settings,
    destination: Destination | None = None,
    *,
    turn_counts_of: Iterable[str] | None = None,
) -> DeliveryStatus:
    """`turn_counts_of` names the sessions whose turns are counted; None is all."""
    backlog = _backlog(store, settings, destination)
    if backlog is None:
        return DeliveryStatus()
    with one_moment(store):
        incomplete = incomplete_sessions(store, backlog.destination.n)
        backlog.look_at(incomplete)
        roots = {place.root_id for place in backlog.unfinished()}
        counts = turn_counts(
            store, backlog.destination.n, turn_counts_of, incomplete=incomplete, unfinished_roots=roots
        )
    destination, (error, error_ms) = backlog.destination, last_error(store)
    stopped = (error_ms or 0) > destination.last_delivery_ms and bool(backlog.waiting or not destination.n)
    return DeliveryStatus(
        host=destination.host,
        backlog=backlog.waiting,
        unconfirmed=sum(len(parcel.span_ids) for _, parcel in backlog.parcels if parcel.state == "unsure"),
        older_sessions=len(backlog.too_old),
        last_delivery_ms=destination.last_delivery_ms or None,
        last_error=error,
        last_error_ms=error_ms,
        failing=stopped or any(parcel.suspect for _, parcel in backlog.parcels),
        set_aside=[
            SetAside(span.id, span.name, place.trace_id, place.session_id, parcel.at_ms, parcel.reason)
            for place, parcel in backlog.set_aside
            for span in spans_by_id(store, parcel.span_ids)
        ],
        turn_counts=counts,
    )


def turn_deliveries(store: Store, settings: Settings, session_id: str) -> dict[str, TurnDelivery]:
    """By turn id, for every turn of the session. A root's state covers the subagents in its trace."""
    turns = turns_of(store, session_id)
    backlog = _backlog(store, settings)
    if backlog is None:
        return {turn.id: TurnDelivery("local") for turn in turns}
    backlog.look_at([session_id])
    destination = backlog.destination
    sent = last_sent(store, destination.n, (turn.id for turn in turns))
    refused = {id for place, _ in backlog.set_aside for id in (place.turn_id, place.root_id)}
    unfinished = {id for place in backlog.unfinished() for id in (place.turn_id, place.root_id)}
    has_page = destination.project_id and not destination.project_id.startswith("key:")
    traces_url = f"{destination.host}/project/{quote(destination.project_id, safe='')}/traces/"
    deliveries = {}
    for turn in turns:
        state: TurnState
        if turn.id in refused:
            state = "set_aside"
        elif turn.id in sent and turn.id not in unfinished:
            state = "delivered" if turn.closed else "streaming"
        elif session_id in backlog.sessions and (backlog.rules.subagents or not turn.agent_id):
            state = "waiting"
        else:
            state = "local"
        deliveries[turn.id] = TurnDelivery(state, traces_url + turn.trace_id if has_page and turn.id in sent else "")
    return deliveries


def undelivered_sessions(store: Store, settings: Settings) -> set[str]:
    """The sessions of which some run could still send something, whatever folders it watches."""
    backlog = _backlog(store, settings)
    if backlog is None:
        return set()
    anywhere = Backlog(store, backlog.destination, replace(backlog.rules, folders=("",), whole_folders=False))
    incomplete = incomplete_sessions(store, backlog.destination.n)
    backlog.look_at(incomplete)
    anywhere.look_at(incomplete)
    return {place.session_id for view in (backlog, anywhere) for place in view.unfinished()}


def _backlog(store: Store, settings: Settings, destination: Destination | None = None) -> Backlog | None:
    """As the latest run saw it: a service may have other flags and keys than the shell that asks."""
    route, run = endpoint_of(settings), last_run(store)
    if route and (run is None or run.route != route) and settings.trace:
        run = LastRun(route, rules_for(settings, Scope(settings.watch_dirs)))
    if run is None:
        return None
    rules = replace(run.rules, transcripts=run.rules.transcripts | unsent_pipes(store))
    return Backlog(store, destination or destination_of(store, run.route, rules.since_ms), rules)
