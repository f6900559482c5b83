"""Runs the page's application on a socket that is already bound."""

from __future__ import annotations

import asyncio
import logging
import socket

import uvicorn

from cc_langfuse.settings import Settings
from cc_langfuse.web.app import build_app


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stopped: socket.socket, closing: asyncio.Event) -> None:
        super().__init__(config)
        self._stopped, self._closing = stopped, closing

    async def main_loop(self) -> None:
        """Sleeps until it is stopped, where uvicorn's own loop wakes ten times a second."""
        self._stopped.setblocking(False)
        await asyncio.get_running_loop().sock_recv(self._stopped, 1)
        self._closing.set()
        for connection in list(self.server_state.connections):
            # A browser that has stopped reading would otherwise hold its stream open.
            connection.transport.abort()


def serve(settings: Settings, listener: socket.socket, stopped: socket.socket) -> None:
    """Returns soon after `stopped` becomes readable."""
    closing = asyncio.Event()
    config = uvicorn.Config(
        build_app(settings, closing),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
    )
    # asyncio turns off Nagle's delay of 40 ms only on a socket that names its protocol.
    named = socket.socket(listener.family, listener.type, socket.IPPROTO_TCP, listener.detach())
    asyncio.run(_Server(config, stopped, closing).serve([named]))
