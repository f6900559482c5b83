"""Tells the watcher at once which paths changed. The poll finds what this misses."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Sequence

from watchfiles import watch

log = logging.getLogger(__name__)
# The library looks once a step, which is most of our idle CPU. Changes are handed over a step after they are seen.
STEP_MS = 40
GATHER_MS = 20
CHECK_FOLDERS_S = 1.0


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
            paths = {path for _, path in changes}
            if paths or unseen:
                self._on_change(paths | unseen)
            unseen = set()
            if self._present() != present or not paths.isdisjoint(present):
                return

    def _present(self) -> dict[str, int]:
        return {folder: os.stat(folder).st_ino for folder in self._folders if os.path.isdir(folder)}
