"""The daemon: follows the transcripts until it is told to stop."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from cc_langfuse.daemon.changes import FileEvents, Poll
from cc_langfuse.daemon.lock import instance_lock
from cc_langfuse.daemon.logs import start_logging
from cc_langfuse.daemon.recovery import with_sound_store
from cc_langfuse.daemon.tuning import tune_process
from cc_langfuse.daemon.upkeep import Upkeep
from cc_langfuse.daemon.workers import Job, Workers, on_stop_signals
from cc_langfuse.ingest.reader import Reader
from cc_langfuse.model import Scope
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError, explain, is_corrupt
from cc_langfuse.store.health import note_watched_paths

log = logging.getLogger(__name__)
RETRY_STORE_S = 2.0

OnProgress = Callable[[Reader], None]
"""Called after each slice of the first catch-up, and once more when that is done."""


def run_watcher(
    settings: Settings,
    scope: Scope,
    *,
    exclusive: bool = True,
    on_page: Callable[[str], None] | None = None,
    on_progress: OnProgress | None = None,
) -> None:
    """Blocks until SIGTERM or Ctrl-C. Unless `exclusive`, it takes no lock, keeps no log, and sends nothing."""
    if not exclusive:
        settings = replace(settings, trace=False, webhook_url="", retention_days=None)
    watcher = Watcher(settings, scope, exclusive, on_page, on_progress)
    tune_process()
    with ExitStack() as stack:
        stack.enter_context(on_stop_signals(watcher.stop))
        if exclusive:
            stack.enter_context(instance_lock(settings))
        start_logging(settings, to_file=exclusive)
        if exclusive:
            with_sound_store(settings, watcher.run)
        else:
            watcher.run()
        log.info("stopped")


class Watcher:
    def __init__(
        self,
        settings: Settings,
        scope: Scope,
        exclusive: bool,
        on_page: Callable[[str], None] | None,
        on_progress: OnProgress | None,
    ) -> None:
        self._exclusive = exclusive
        self._settings, self._scope, self._on_page, self._on_progress = settings, scope, on_page, on_progress
        self._jobs = _jobs(settings, scope)
        # Unlike an Event, this queue may be used from a signal handler.
        self._changes: SimpleQueue[set[str]] = SimpleQueue()
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._changes.put(set())

    def run(self) -> None:
        settings, workers, stop_events = self._settings, Workers(), threading.Event()
        with ExitStack() as stack:
            store = stack.enter_context(Store(settings.store_path))
            reader = Reader(store, settings, self._scope)
            folders = [*map(str, self._scope.folders), *map(os.path.dirname, reader.sources.named)]
            events = FileEvents([*folders, str(settings.hook_events_dir)], self._changes.put, stop_events)
            events.thread.start()
            stack.callback(events.thread.join, 1)
            stack.callback(stop_events.set)
            stack.callback(workers.stop)
            for name, job in self._jobs.items():
                workers.start(name, job)
            if settings.web:
                self._serve_page(stack)
            reader.scan()
            watched = [*map(str, self._scope.folders), *reader.sources.named]
            if self._exclusive:
                note_watched_paths(store, watched)
            log.info("watching %s", ", ".join(watched))
            self._follow(reader, Upkeep(store, settings), events, workers)

    def _serve_page(self, stack: ExitStack) -> None:
        from cc_langfuse.page.server import Page

        page = Page(self._settings)
        stack.callback(page.stop)
        if (link := page.start()) and self._on_page:
            self._on_page(link)

    def _follow(self, reader: Reader, upkeep: Upkeep, events: FileEvents, workers: Workers) -> None:
        poll, poll_at, revision, problem = Poll(reader, self._settings), 0.0, 0, ""
        while not self._stopping:
            if workers.found_corrupt:
                raise workers.found_corrupt
            try:
                if time.monotonic() >= poll_at:
                    poll.look(has_events=events.working)
                    poll_at = time.monotonic() + self._settings.poll_s
                if reader.step() and revision != (revision := reader.context.store.revision):
                    workers.wake()
                    upkeep.note_change()
                self._report_progress(reader)
                if not reader.has_backlog and upkeep.step():
                    workers.wake()
                until = 0.0 if reader.has_backlog else min(poll_at, reader.next_due(), upkeep.next_due())
                problem = ""
            except StoreError as error:
                if is_corrupt(error):
                    raise
                if problem != (problem := explain(error, self._settings.store_path)):
                    log.error("%s Reading goes on by itself once that works.", problem)
                until = time.monotonic() + RETRY_STORE_S
            self._take_events(reader, poll, max(0.0, until - time.monotonic()))

    def _report_progress(self, reader: Reader) -> None:
        if self._on_progress:
            self._on_progress(reader)
            if not reader.has_backlog:
                self._on_progress = None

    def _take_events(self, reader: Reader, poll: Poll, wait_s: float) -> None:
        paths: set[str] = set()
        with suppress(Empty):
            paths = self._changes.get(timeout=wait_s)
            while True:
                paths |= self._changes.get_nowait()
        if paths:
            errors: list[OSError] = []
            found = [file for path in paths for file in reader.sources.at(path, errors)]
            poll.saw_growing(reader.notice([*found, *reader.sources.of_named()], errors, live=True))


def _jobs(settings: Settings, scope: Scope) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    if settings.trace:
        from cc_langfuse.delivery.sender import Sender

        jobs["sender"] = Sender(settings, scope).run
    if settings.webhook_url:
        from cc_langfuse.alerts.alerter import Alerter

        jobs["alerter"] = Alerter(settings).run
    return jobs
