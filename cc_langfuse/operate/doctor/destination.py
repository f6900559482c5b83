"""The keys, the server, delivery so far, and the webhook."""

from __future__ import annotations

from collections.abc import Iterator

from cc_langfuse.alerts.webhook import webhook_format
from cc_langfuse.delivery.langfuse import check_connection
from cc_langfuse.errors import UserError
from cc_langfuse.figures import plural
from cc_langfuse.operate.doctor.check import Check, ok, problem, warning
from cc_langfuse.operate.status import Status, ago
from cc_langfuse.settings import Settings


def check_server(settings: Settings) -> Iterator[Check]:
    if not settings.trace:
        if settings.public_key or settings.secret_key or settings.otlp_endpoint:
            yield warning("A destination is set, but nothing is sent to it.", "Set TRACE_TO_LANGFUSE=true.")
        else:
            yield ok("Not connected: sessions are recorded locally. `cc-langfuse init` connects Langfuse.")
        return
    try:
        found = check_connection(settings)
    except UserError as error:
        yield problem(str(error))
        return
    if settings.otlp_endpoint:
        yield ok(f"The collector at {found.host} takes spans.")
    else:
        project = f" for the project {found.project}" if found.project else ""
        yield ok(f"The keys work{project} at {found.host}, version {found.version or 'unknown'}.")


def check_delivery(settings: Settings, status: Status) -> Iterator[Check]:
    if status.destination:
        waiting = f"{plural(status.backlog, 'span')} waiting; last delivery: {ago(status.last_delivery_ms)}."
        if status.failing and status.backlog:
            yield problem(
                f"{waiting} The latest attempt, {ago(status.last_error_ms)}, failed: {status.last_error}",
                "Once that is mended, restart the watcher. Nothing is lost meanwhile.",
            )
        else:
            yield ok(waiting)
    if status.set_aside:
        yield problem(
            f"The server refused {plural(len(status.set_aside), 'span')}: {status.set_aside[0].reason}",
            "`cc-langfuse status` lists them, and `cc-langfuse verify --repair` tries again.",
        )
    if settings.webhook_url and status.alert_error:
        yield warning(f"The latest alert was not delivered: {status.alert_error}.", "Try `cc-langfuse alerts test`.")
    elif settings.webhook_url:
        yield ok(f"Alerts go to a {webhook_format(settings)} webhook. `cc-langfuse alerts test` sends a message.")
