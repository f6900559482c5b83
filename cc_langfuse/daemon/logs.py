"""The watcher's log: everything in a rotated file, and what needs attention on standard error."""

from __future__ import annotations

import logging

from cc_langfuse.settings import Settings


def start_logging(settings: Settings, *, to_file: bool) -> None:
    """Only our own loggers: those of libraries would write URLs, and a webhook's URL is a secret."""
    # A full disk must not turn each line into a traceback.
    logging.raiseExceptions = False
    logger = logging.getLogger("cc_langfuse")
    logger.setLevel(logging.DEBUG if settings.debug else logging.INFO)
    logger.propagate = False
    console = logging.StreamHandler()
    console.setLevel(logging.DEBUG if settings.debug else logging.WARNING)
    console.setFormatter(logging.Formatter("cc-langfuse: %(message)s"))
    logger.handlers = [console]
    if to_file:
        from cc_langfuse.daemon.log_file import log_file

        logger.addHandler(log_file(settings.log_path))
