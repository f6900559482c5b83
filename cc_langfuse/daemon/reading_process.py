"""Reads files in a child process. Reading takes longest, so the parent also looks up its prices and writes its log."""

from __future__ import annotations

import gc
import logging
import multiprocessing
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Self

from cc_langfuse.daemon.reading import TICK_S, OnProgress, Read, read_files
from cc_langfuse.errors import UserError
from cc_langfuse.model import Scope
from cc_langfuse.pricing import public_listing
from cc_langfuse.pricing.rates import Listing
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store, StoreError

if TYPE_CHECKING:
    from cc_langfuse.turns.closing import Mode

log = logging.getLogger(__name__)


class ReadingProcess:
    """Make it before any thread starts and while no store is open."""

    def __init__(self, settings: Settings, scope: Scope, mode: Mode) -> None:
        with Store(settings.store_path) as store:
            first_run = store.revision == 0
        context = (
            multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
        )
        self._child, to_parent = context.Pipe()
        self._process = context.Process(
            target=_child, args=(settings, scope, mode, to_parent, self._child), daemon=True
        )
        self._process.start()
        to_parent.close()
        if first_run:
            # They are about to be needed, and take as long to load as the child takes to get that far.
            _load_prices()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        # It only ever commits whole slices, so it can be ended anywhere.
        self._process.kill()
        self._process.join()

    def follow(self, on_progress: OnProgress, stop: threading.Event) -> Read:
        try:
            while not stop.is_set():
                if self._child.poll(TICK_S) and (read := self._serve(on_progress)):
                    return read
        except (EOFError, ConnectionError):
            raise UserError("Reading ended unexpectedly; memory may have run out. Run again to go on.") from None
        finally:
            # Left waiting for a price, it would keep the store locked.
            self._process.kill()
        return Read(0, 0, 0, 0, 0, [])

    def _serve(self, on_progress: OnProgress) -> Read | None:
        match self._child.recv():
            case "progress", done, total:
                on_progress(done, total)
            case "log", level, message:
                log.log(level, "%s", message)
            case "price", model, fast, at_ms:
                self._child.send(public_listing(model, fast, at_ms))
            case Read() as read:
                return read
            case error:
                raise error
        return None


def _load_prices() -> None:
    # The list is many objects that live to the end. The cycle collector would go through them again and again.
    gc.disable()
    import_module("genai_prices.data")
    gc.freeze()
    gc.enable()


class _Parent(logging.Handler):
    """The child's end."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self._connection.send(("log", record.levelno, self.format(record)))

    def progress(self, done: int, total: int) -> None:
        self._connection.send(("progress", done, total))

    def price(self, model: str, fast: bool, at_ms: int) -> Listing:
        self._connection.send(("price", model, fast, at_ms))
        listing: Listing = self._connection.recv()
        return listing


def _child(settings: Settings, scope: Scope, mode: Mode, to_parent: Connection, parents_end: Connection) -> None:
    # With this end closed, the next message fails if the parent was killed, and we end too.
    parents_end.close()
    gc.freeze()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    parent, logger = _Parent(to_parent), logging.getLogger("cc_langfuse")
    logger.handlers, logger.propagate = [parent], False
    logger.setLevel(logging.DEBUG if settings.debug else logging.INFO)
    with suppress(ConnectionError, EOFError):
        try:
            to_parent.send(read_files(settings, scope, mode, parent.progress, threading.Event(), parent.price))
        except (UserError, StoreError) as error:
            to_parent.send(error)
