"""What every visit to a session shares."""

from __future__ import annotations

import logging
import time
from pathlib import Path

from msgspec import Struct

from cc_langfuse.errors import UserError
from cc_langfuse.model import Labels, Scope
from cc_langfuse.pricing import LookUp
from cc_langfuse.projects import opts_out
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.transcripts.decoder import Decoder
from cc_langfuse.transcripts.layout import Parts, stamp_of
from cc_langfuse.transcripts.processes import Processes
from cc_langfuse.turns.closing import Mode

log = logging.getLogger(__name__)
# File times come from a coarser clock than ours.
FILE_CLOCK_LAG_NS = 20_000_000
# A large one-off import logs the rest only when debugging.
LISTED_DISCOVERIES = 100


class Tally(Struct):
    """What this run has read."""

    bytes_read: int = 0
    turns: int = 0
    damaged_lines: int = 0
    unknown_rows: int = 0
    # Why a file or folder could not be read, by path.
    problems: dict[str, str] = {}

    def report(self, path: str, problem: str) -> None:
        if self.problems.get(path) != problem:
            self.problems[path] = problem
            log.warning("%s", problem)

    def unreadable(self, path: str, error: OSError) -> None:
        self.report(
            path, f"Cannot read {path}: {error.strerror}. Make it readable; it is then read from where we were."
        )


class Context:
    def __init__(self, store: Store, settings: Settings, scope: Scope, mode: Mode, public_prices: LookUp) -> None:
        self._public_prices = public_prices
        self.store, self.settings, self.scope, self.mode = store, settings, scope, mode
        self.redactor = settings.redactor()
        self.decoder = Decoder(self.redactor)
        self.processes = Processes()
        self.parts = Parts(self.is_watched)
        self.tally = Tally()
        self.labels = Labels(
            settings.user_id, settings.environment, settings.release, settings.task_id, settings.tags, settings.metadata
        )
        self._prices_stamp = stamp_of(str(settings.prices))
        self.prices = self.settings.price_list(self._public_prices)
        # By the monotonic clock, which neither jumps nor counts the time that a laptop sleeps.
        self._grew_at: dict[str, float] = {}
        self._discovered = 0
        self._opt_outs: dict[str, tuple[int, bool]] = {}

    def reload_prices(self) -> bool:
        """Whether the user's table changed."""
        stamp = stamp_of(str(self.settings.prices))
        if stamp == self._prices_stamp:
            return False
        self._prices_stamp = stamp
        try:
            self.prices = self.settings.price_list(self._public_prices)
        except UserError as error:
            log.warning("%s The prices from before stay in force.", error)
        return True

    def is_watched(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self.scope.folders))

    def note_discovery(self, path: str) -> None:
        self._discovered += 1
        listed = self.mode == "watch" or self._discovered <= LISTED_DISCOVERIES
        log.log(logging.INFO if listed else logging.DEBUG, "discovered new transcript %s", path)

    def note_growth(self, path: str) -> None:
        if path in self._grew_at:
            self._grew_at[path] = time.monotonic()

    def quiet_s(self, path: str, mtime_ns: int) -> float:
        """The file's own time counts only at first sight; from then on we go by what we see."""
        now = time.monotonic()
        return now - self._grew_at.setdefault(path, now - max(0.0, time.time() - mtime_ns / 1e9))

    def forget_file(self, path: str) -> None:
        self._grew_at.pop(path, None)

    def opts_out(self, cwd: str, written_ns: int) -> bool:
        """An earlier answer serves only for rows that were written before it."""
        cached = self._opt_outs.get(cwd)
        if cached is None or written_ns + FILE_CLOCK_LAG_NS >= cached[0]:
            cached = self._opt_outs[cwd] = (time.time_ns(), opts_out(cwd))
        return cached[1]
