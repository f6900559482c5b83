"""The page's addresses."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from cc_langfuse.errors import UserError
from cc_langfuse.export.status import delivery_status, turn_deliveries
from cc_langfuse.insights.selection import Selection
from cc_langfuse.insights.views import graph_json
from cc_langfuse.insights.views.detail import detail_of
from cc_langfuse.insights.views.project import project_graph
from cc_langfuse.redaction import Redactor
from cc_langfuse.settings import Settings
from cc_langfuse.store import window
from cc_langfuse.store.database import Store, StoreError, explain
from cc_langfuse.store.records import observations_by_id
from cc_langfuse.web import dashboard
from cc_langfuse.web.access import Gate
from cc_langfuse.web.guard import Guard
from cc_langfuse.web.sources import SessionListSource, SessionSource
from cc_langfuse.web.standalone import STATIC, render_html
from cc_langfuse.web.streams import event_stream, resume_position, with_store

MOST_DETAILS = 200
MOST_DAYS = 3650


def build_app(settings: Settings, token: str, closing: asyncio.Event) -> ASGIApp:
    path = settings.store_path

    def query(address: str, answer: Callable[[Store, Request], object]) -> Route:
        return Route(f"/api/{address}", _endpoint(path, answer))

    def selection(request: Request) -> Selection:
        project = request.query_params.get("project", "")
        return dashboard.selection_of(_number(request, "days", MOST_DAYS), project, settings.timezone)

    def dashboard_part(store: Store, request: Request) -> object:
        if (part := dashboard.PARTS.get(request.path_params["part"])) is None:
            raise HTTPException(404)
        return part(store, selection(request))

    def graph(store: Store, request: Request) -> object:
        return graph_json(store, _session(request), Redactor(settings.redact, settings.redact_patterns))

    async def list_stream(request: Request) -> Response:
        return event_stream(path, SessionListSource(resume_position(request)), closing)

    async def session_stream(request: Request) -> Response:
        return event_stream(path, SessionSource(_session(request), resume_position(request)), closing)

    def failure(_: Request, error: Exception) -> Response:
        if isinstance(error, StoreError):
            return PlainTextResponse(explain(error, path), 503)
        return PlainTextResponse(str(error), 400)

    routes = [
        Route("/api/token", lambda _: PlainTextResponse(token)),
        Route("/api/stream", list_stream),
        query("delivery", lambda store, _: delivery_status(store, settings)),
        query("scope", _scope),
        query("dashboard/{part}", dashboard_part),
        query("project", lambda store, request: project_graph(store, selection(request))),
        query("details", _details),
        Route("/api/sessions/{id:path}/stream", session_stream),
        query("sessions/{id:path}/deliveries", lambda store, r: turn_deliveries(store, settings, _session(r))),
        query("sessions/{id:path}/graph.json", graph),
        query("sessions/{id:path}/page.html", lambda store, r: render_html(store, settings, _session(r))),
        Route("/plotly.min.js", lambda _: FileResponse(_plotly_js(), media_type="text/javascript")),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]
    return Guard(Starlette(routes=routes, exception_handlers={UserError: failure, StoreError: failure}), Gate(token))


def _endpoint(path: Path, answer: Callable[[Store, Request], object]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        found = await with_store(path, lambda store: answer(store, request))
        if isinstance(found, str):
            # The exported page is for saving. It must never run at this address.
            return PlainTextResponse(found)
        return Response(msgspec.json.encode(found), media_type="application/json")

    return endpoint


def _session(request: Request) -> str:
    return str(request.path_params["id"])


def _number(request: Request, name: str, most: int) -> int:
    text = request.query_params.get(name) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) <= most):
        raise UserError(f"`{name}` must be a whole number from 0 to {most}.")
    return int(text)


def _scope(store: Store, _: Request) -> object:
    first_ms, last_ms = window.time_span(store, Selection())
    return {"projects": window.projects(store), "first_ms": first_ms, "last_ms": last_ms}


def _details(store: Store, request: Request) -> object:
    ids = request.query_params.get("ids", "").split(",")
    if len(ids) > MOST_DETAILS:
        raise UserError(f"Ask for at most {MOST_DETAILS} observations at once.")
    limit = _number(request, "limit", 1_000_000)
    # One at a time, since each can be megabytes before it is cut.
    return [detail_of(found, limit) for id in ids for found in observations_by_id(store, [id]).values()]


def _plotly_js() -> Path:
    """Found without importing the package, which is slow and of no use here."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise UserError("The plotly package is missing. Install cc-langfuse again.")
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"
