"""Replaces a corrupt store, keeping the file and all that can still be read of it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from cc_langfuse.errors import UserError
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError, corruption_mark, explain, is_corrupt

log = logging.getLogger(__name__)
T = TypeVar("T")


def with_sound_store(settings: Settings, run: Callable[[], T]) -> T:
    """Runs again on a new store if the old one proves corrupt. Only the holder of the instance lock may call it."""
    try:
        if corruption_mark(settings.store_path).exists():
            _replace_store(settings, "another command found it so")
        try:
            # Made or migrated once, before several threads open it.
            Store(settings.store_path).close()
            return run()
        except StoreError as error:
            if not is_corrupt(error):
                raise
            _replace_store(settings, str(error))
        return run()
    except StoreError as error:
        raise UserError(explain(error, settings.store_path)) from error


def _replace_store(settings: Settings, cause: str) -> None:
    from cc_langfuse.operate.archive import salvage

    path = settings.store_path
    kept = path.with_name(f"{path.name}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}")
    for suffix in ("-wal", "-shm", ""):
        if (part := path.with_name(path.name + suffix)).exists():
            part.rename(kept.with_name(kept.name + suffix))
    corruption_mark(path).unlink(missing_ok=True)
    log.error(
        "The store is corrupt (%s). It is kept as %s, and a new one is built from it and the transcripts.", cause, kept
    )
    with Store(path) as store:
        if not salvage(store, kept):
            log.error("Part of %s could not be read. All that the transcripts still hold is read again.", kept)
