"""Requests run in threads of their own, so that a server that hangs holds up neither other work nor a stop."""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from cc_langfuse.export.failures import Failure

T = TypeVar("T")

FIRST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 30
NEVER = math.inf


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
