"""Finds changes without file events, at a cost that does not grow with the number of files."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice

from cc_langfuse.ingest.reader import Reader
from cc_langfuse.settings import Settings
from cc_langfuse.transcripts.layout import Stamp, stamp_of

# The slow sweep over all files. It must do more where it is the only way to find new ones.
SWEPT_A_SECOND = 50
SWEPT_A_SECOND_WITHOUT_EVENTS = 2000
MOST_FAST_FILES = 200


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
