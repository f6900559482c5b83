"""Brings the store up to date for a command that only looks at it."""

from __future__ import annotations

from cc_langfuse.daemon.lock import running_pid
from cc_langfuse.daemon.logs import start_logging
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store


def catch_up(store: Store, settings: Settings, scope: Scope | None = None) -> None:
    """Sends nothing. With a `scope` of its own, the store is a throwaway one and every turn is closed."""
    start_logging(settings, to_file=False)
    if scope is not None:
        Reader(store, settings, scope, "finalize").catch_up()
    # A running watcher has done it, with its own labels and prices.
    elif running_pid(settings) is None:
        Reader(store, settings, Scope(settings.watch_dirs)).catch_up()
