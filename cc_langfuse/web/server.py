"""The page's listening socket. The web server behind it is loaded by the first visit, so an unused page is free."""

from __future__ import annotations

import logging
import selectors
import socket
import threading

from cc_langfuse.settings import Settings
from cc_langfuse.web.access import page_link, page_token

log = logging.getLogger(__name__)

STOP_TIMEOUT_S = 0.9


class Page:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._thread: threading.Thread | None = None

    def start(self) -> str | None:
        """The link, which holds the token and must not be logged. None if there can be no page."""
        try:
            token = page_token(self._settings)
            listener = self._listen()
        except OSError as error:
            log.warning("the page cannot start: %s", error)
            return None
        # Closing one end makes the other readable, which wakes the thread whatever it is waiting in.
        self._stopper, stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run, args=(listener, stopped), name="page", daemon=True)
        port = listener.getsockname()[1]
        self._thread.start()
        return page_link(port, token)

    def stop(self) -> None:
        if self._thread:
            self._stopper.close()
            self._thread.join(STOP_TIMEOUT_S)
            self._thread = None

    def _listen(self) -> socket.socket:
        try:
            return socket.create_server(("127.0.0.1", self._settings.port))
        except OSError as error:
            log.warning("port %d cannot be used (%s); the page takes a free one", self._settings.port, error.strerror)
            return socket.create_server(("127.0.0.1", 0))

    def _run(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped:
            with selectors.DefaultSelector() as selector:
                selector.register(listener, selectors.EVENT_READ)
                selector.register(stopped, selectors.EVENT_READ)
                if any(key.fileobj is stopped for key, _ in selector.select()):
                    return
            from cc_langfuse.web.serving import serve

            serve(self._settings, listener, stopped)
