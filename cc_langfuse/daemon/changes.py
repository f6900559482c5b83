"""Finds the files that changed: at once by file events, and by a poll for what those miss."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from watchfiles import watch

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.settings import Settings
from cc_langfuse.transcripts.layout import Stamp, stamp_of

log = logging.getLogger(__name__)
# The library looks once a step, which is most of our idle CPU. Changes are handed over a step after they are seen.
STEP_MS = 40
GATHER_MS = 20
CHECK_FOLDERS_S = 1.0
TRY_AGAIN_S = 60.0
# The slow sweep over all files. It must do more where it is the only way to find new ones.
SWEPT_A_SECOND = 50
SWEPT_A_SECOND_WITHOUT_EVENTS = 2000
MOST_FAST_FILES = 200


class FileEvents:
    def __init__(self, folders: Sequence[str], on_change: Callable[[set[str]], None], stop: threading.Event) -> None:
        """`on_change` is given the folders themselves when watching begins, for what came before that."""
        self._folders, self._on_change, self._stop = folders, on_change, stop
        self.working = True
        self.thread = threading.Thread(target=self._run, name="file events", daemon=True)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                if present := self._present():
                    self._follow(present)
                    continue
            except FileNotFoundError:
                pass
            except (OSError, RuntimeError) as error:
                self.working = False
                if "Unable to decode path" in str(error):
                    # The library gives up at a name that is not UTF-8. The poll stands in until that has gone.
                    self._stop.wait(TRY_AGAIN_S)
                    continue
                log.warning(
                    "File events are not available (%s), so changes are found by polling, which is slower. "
                    "On Linux, raise fs.inotify.max_user_watches and fs.inotify.max_user_instances.",
                    error,
                )
                return
            self._stop.wait(CHECK_FOLDERS_S)

    def _follow(self, present: dict[str, int]) -> None:
        """Returns when a folder appears, goes or is replaced."""
        unseen = set(present)
        for changes in watch(
            *present,
            watch_filter=None,
            debounce=GATHER_MS,
            step=STEP_MS,
            stop_event=self._stop,
            rust_timeout=int(CHECK_FOLDERS_S * 1000),
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=True,
        ):
            paths, self.working = {path for _, path in changes}, True
            if paths or unseen:
                self._on_change(paths | unseen)
            unseen = set()
            if self._present() != present or not paths.isdisjoint(present):
                return

    def _present(self) -> dict[str, int]:
        return {folder: os.stat(folder).st_ino for folder in self._folders if os.path.isdir(folder)}


class Poll:
    """Files that were seen growing are looked at every time, and all others in turn."""

    def __init__(self, reader: Reader, settings: Settings) -> None:
        self._reader, self._settings = reader, settings
        self._grew_at: dict[str, float] = {}
        self._errors: list[OSError] = []
        self._sweep: Iterator[tuple[str, Stamp]] = iter(())

    def saw_growing(self, paths: list[str]) -> None:
        for path in paths:
            self._grew_at.pop(path, None)
            self._grew_at[path] = time.monotonic()
        self._grew_at = dict(list(self._grew_at.items())[-MOST_FAST_FILES:])

    def look(self, *, has_events: bool) -> None:
        idle_s, now = self._settings.idle_s, time.monotonic()
        recent = [path for path, grew_at in self._grew_at.items() if not idle_s or now - grew_at < idle_s]
        found = {path: stamp for path in recent if (stamp := stamp_of(path))}
        self._grew_at = {path: self._grew_at[path] for path in found}
        share = max(1, int(self._settings.poll_s * (SWEPT_A_SECOND if has_events else SWEPT_A_SECOND_WITHOUT_EVENTS)))
        swept = dict(islice(self._sweep, share))
        if len(swept) < share:
            self._sweep = self._reader.sources.everything(self._errors)
            swept.update(islice(self._sweep, share - len(swept)))
        self.saw_growing(self._reader.notice((swept | found).items(), self._errors, live=True))
        self._errors.clear()
