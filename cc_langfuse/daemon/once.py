"""`--once`: reads what is there, sends it, and ends."""

from __future__ import annotations

import threading
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from cc_langfuse.daemon.lock import instance_lock
from cc_langfuse.daemon.logs import start_logging
from cc_langfuse.daemon.reading import OnProgress, Read, read_files, read_pipe
from cc_langfuse.daemon.reading_process import ReadingProcess
from cc_langfuse.daemon.recovery import with_sound_store
from cc_langfuse.daemon.tuning import tune_process
from cc_langfuse.daemon.workers import Workers, on_stop_signals
from cc_langfuse.model import Scope
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError

if TYPE_CHECKING:
    from cc_langfuse.delivery.sender import Drained
    from cc_langfuse.turns.closing import Mode


ANALYSE_FOR_S = 0.1


class Outcome(Struct):
    read: Read
    # None if nothing is to be sent.
    sent: Drained | None
    stopped: bool


def run_once(settings: Settings, scope: Scope, mode: Mode, *, piped: bool, on_progress: OnProgress) -> Outcome:
    tune_process()
    stop = threading.Event()

    def run() -> Outcome:
        if settings.trace:
            read, sent = _read_and_send(settings, scope, mode, piped, on_progress, stop)
        else:
            read, sent = (read_pipe if piped else read_files)(settings, scope, mode, on_progress, stop), None
            _analyse_all(settings, stop)
        if settings.retention_days and not stop.is_set():
            _prune(settings)
        return Outcome(read, sent, stop.is_set())

    # A handler that set the event itself could find its own thread holding the event's lock.
    with on_stop_signals(lambda: threading.Thread(target=stop.set).start()), instance_lock(settings):
        start_logging(settings, to_file=True)
        return with_sound_store(settings, run)


def _read_and_send(
    settings: Settings, scope: Scope, mode: Mode, piped: bool, on_progress: OnProgress, stop: threading.Event
) -> tuple[Read, Drained]:
    """Files are read by a process of its own, so that reading has one core, and sending and analysis the other."""
    wake, reading_done, analyst = threading.Event(), threading.Event(), Workers()
    results: list[Read | BaseException] = []

    def progress(done: int, total: int) -> None:
        wake.set()
        analyst.wake()
        on_progress(done, total)

    def read() -> None:
        try:
            found = process.follow(progress, stop) if process else read_pipe(settings, scope, mode, progress, stop)
            analyst.stop()
            _analyse_all(settings, stop)
            results.append(found)
        except BaseException as error:  # noqa: BLE001 - raised again below, in the main thread
            results.append(error)
        finally:
            reading_done.set()
            wake.set()

    with ExitStack() as stack:
        # Started before the sender's imports, which then cost no time.
        process = None if piped else stack.enter_context(ReadingProcess(settings, scope, mode))
        analyst.start("analysis", partial(_analyse_changes, settings))
        stack.callback(analyst.stop)
        reading = threading.Thread(target=read, daemon=True)
        reading.start()
        from cc_langfuse.delivery.sender import Sender

        sent = Sender(settings, scope).drain(reading_done, wake, stop)
        reading.join()
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0], sent


def _analyse_changes(settings: Settings, stop: threading.Event, wake: threading.Event) -> None:
    # The last pass, once all is read, reports what is wrong with the store.
    with suppress(StoreError):
        while wake.wait() and not stop.is_set():
            wake.clear()
            _analyse_all(settings, stop)
            if stop.is_set():
                return


def _analyse_all(settings: Settings, stop: threading.Event) -> None:
    from cc_langfuse.daemon.upkeep import analyse

    with Store(settings.store_path) as store:
        store.shrink_cache()
        while not (stop.is_set() or analyse(store, settings, ANALYSE_FOR_S)):
            pass


def _prune(settings: Settings) -> None:
    from cc_langfuse.daemon.upkeep import prune_old_text

    with Store(settings.store_path) as store:
        prune_old_text(store, settings)
