"""The store, and what it says about prices and skipped lines."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from cc_langfuse.figures import plural
from cc_langfuse.operate.doctor.check import Check, ok, problem, some, warning
from cc_langfuse.operate.doctor.setup import check_private
from cc_langfuse.operate.status import Status, size
from cc_langfuse.settings import Settings
from cc_langfuse.store import health
from cc_langfuse.store.database import Store, note_corrupt

LOW_SPACE_BYTES = 200_000_000


def check_store(store: Store, settings: Settings, status: Status) -> Iterator[Check]:
    if status.running:
        yield ok(f"The watcher is running, PID {status.pid}.")
    else:
        yield warning("The watcher is not running.", "Run `cc-langfuse`, or `cc-langfuse service install`.")
    yield ok(f"{store.path}: {size(status.store_bytes)}, {plural(status.session_count, 'session')}")
    yield from check_private(store.path, "600")
    if damage := health.first_damage(store):
        note_corrupt(store.path)
        yield problem(f"The store is corrupt: {damage}", "Start or restart the watcher: it builds a new one from it.")
    if (free := shutil.disk_usage(settings.state_dir).free) < LOW_SPACE_BYTES:
        yield warning(f"Only {size(free)} is free on the store's disk.", "Free some, or run `cc-langfuse prune`.")
    if unpriced := health.unpriced_models(store):
        models = [f"{model or '(unnamed)'} ({plural(calls, 'call')})" for model, calls in unpriced.items()]
        yield warning(
            f"These models have no price, so their cost is unknown: {some(models, 20)}.",
            f"Add them to {settings.prices}; docs/costs.md shows how.",
        )
    if damaged := [session.transcript for session in status.sessions if session.skipped_lines]:
        yield warning(
            f"Skipped {plural(status.skipped_lines, 'damaged line')}, in the sessions of {some(damaged, 3)}.",
            "`cc-langfuse doctor --transcript PATH` looks closer.",
        )
