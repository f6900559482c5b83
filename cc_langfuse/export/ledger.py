"""What the latest run left in the store for `status`: its rules, and its last error."""

from __future__ import annotations

import json

import msgspec
from msgspec import Struct

from cc_langfuse.export.route import Route
from cc_langfuse.export.rules import Rules
from cc_langfuse.model import now_ms
from cc_langfuse.store.database import Store


class LastRun(Struct, frozen=True):
    route: Route
    rules: Rules


def note_run(store: Store, run: LastRun) -> None:
    # msgspec refuses a path that is not valid Unicode.
    store.put("last_run", json.dumps(msgspec.to_builtins(run)))


def last_run(store: Store) -> LastRun | None:
    noted = store.get("last_run")
    return None if noted is None else msgspec.convert(json.loads(noted), LastRun)


def note_error(store: Store, message: str) -> None:
    store.put("delivery_error", message)
    store.put("delivery_error_ms", now_ms())


def last_error(store: Store) -> tuple[str, int | None]:
    return store.get("delivery_error", ""), store.get("delivery_error_ms")
