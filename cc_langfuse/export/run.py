"""What the parts of one sending run share."""

from __future__ import annotations

import logging
import time
from contextlib import AbstractContextManager
from threading import Event

from cc_langfuse.export.api import Api
from cc_langfuse.export.errands import Backoff
from cc_langfuse.export.failures import Failure, Misconfigured, Unreachable
from cc_langfuse.export.ledger import note_error
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store

log = logging.getLogger(__name__)


class Run:
    """Only the thread that made it may use it, and so the store."""

    def __init__(self, store: Store, settings: Settings, api: Api, stop: Event, wake: Event) -> None:
        self.store, self.settings, self.api, self.stop, self.wake = store, settings, api, stop, wake
        # Once nothing more will come, there is no point in gathering work into batches.
        self.reading_done = False
        # Until then, a failure that would end the run is left to its closing message.
        self.quiet_until = 0.0
        self._logged: dict[Backoff, tuple[int, str]] = {}
        self.delivered = 0
        self.already_held = 0
        self.progress_at = time.monotonic()

    def writing(self) -> AbstractContextManager[None]:
        return self.store.transaction(self.stop.is_set)

    def count(self, delivered: int = 0, already_held: int = 0) -> None:
        self.delivered += delivered
        self.already_held += already_held
        if delivered or already_held:
            self.progress_at = time.monotonic()

    def fail(self, backoff: Backoff, failure: Failure) -> None:
        quiet = isinstance(failure, Misconfigured | Unreachable) and time.monotonic() < self.quiet_until
        line = (logging.INFO if quiet else logging.WARNING, f"{failure} Nothing is lost: it waits in the store.")
        if not backoff.failure or line != self._logged.get(backoff):
            log.log(*line)
        self._logged[backoff] = line
        backoff.fail(failure)
        with self.writing():
            note_error(self.store, str(failure))
