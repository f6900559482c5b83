"""Requests run in threads of their own, so that a server that hangs holds up neither other work nor a stop."""

from __future__ import annotations

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Event
from typing import Generic, TypeVar

from cc_langfuse.delivery.http import Failure, Misconfigured, Unreachable
from cc_langfuse.delivery.langfuse import Api
from cc_langfuse.delivery.recorded import note_error
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store

T = TypeVar("T")
FIRST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 30
NEVER = math.inf
log = logging.getLogger(__name__)


class Errand(Generic[T]):
    """One call in the background. It sets `wake` when it is done, and never keeps the process alive."""

    def __init__(self, work: Callable[[], T], wake: threading.Event) -> None:
        self.done = False
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(work, wake), name="export-request", daemon=True).start()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result

    def _run(self, work: Callable[[], T], wake: threading.Event) -> None:
        try:
            self._result = work()
        except Exception as error:  # noqa: BLE001 - `result` raises it in the thread that asked.
            self._error = error
        self.done = True
        wake.set()


class Backoff:
    """When to try again. Times are monotonic, so a jump of the clock changes nothing."""

    def __init__(self) -> None:
        self.failure: Failure | None = None
        self.failures = 0
        self.failed_at = 0.0
        self.next_try_at = 0.0

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self.next_try_at

    def succeed(self) -> None:
        # A pause that another request earned meanwhile still holds.
        if self.ready:
            self.failure, self.failures = None, 0

    def fail(self, failure: Failure) -> None:
        pause_s = min(LONGEST_PAUSE_S, FIRST_PAUSE_S * 2 ** min(self.failures, 10)) * random.uniform(0.5, 1)
        self.failure, self.failures, self.failed_at = failure, self.failures + 1, time.monotonic()
        self.next_try_at = max(self.next_try_at, self.failed_at + failure.retry_after_s + pause_s)

    def hurry(self) -> None:
        """Starts afresh, unless the failure has just happened or the server asked for the pause."""
        if self.failure and not self.failure.retry_after_s and time.monotonic() - self.failed_at > 1:
            self.failure, self.failures, self.next_try_at = None, 0, 0.0


class Lane(Generic[T]):
    """One errand at a time, and a pause after each that fails."""

    def __init__(
        self, wake: threading.Event, on_answer: Callable[[T], None], on_failure: Callable[[Backoff, Failure], None]
    ) -> None:
        self._wake, self._on_answer, self._on_failure = wake, on_answer, on_failure
        self._errand: Errand[T] | None = None
        self.backoff = Backoff()
        self.started_at = -NEVER

    @property
    def busy(self) -> bool:
        return self._errand is not None

    def start(self, work: Callable[[], T]) -> None:
        self.started_at, self._errand = time.monotonic(), Errand(work, self._wake)

    def land(self) -> None:
        """Hands on the outcome, if there is one, in the caller's thread."""
        if self._errand is None or not self._errand.done:
            return
        errand, self._errand = self._errand, None
        try:
            answer = errand.result()
        except Failure as failure:
            self._on_failure(self.backoff, failure)
        else:
            self.backoff.succeed()
            self._on_answer(answer)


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
