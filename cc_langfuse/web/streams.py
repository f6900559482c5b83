"""Server-sent events. The store is polled only while a browser is listening."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

import anyio.to_thread
import msgspec
from starlette.requests import Request
from starlette.responses import StreamingResponse

from cc_langfuse.store.database import Store, StoreError
from cc_langfuse.web.sources import Position, Source

POLL_S = 0.05
# Under a flood of changes a stream rests for longer than it worked, which leaves the processor to the export.
REST_FACTOR = 2
LONGEST_REST_S = 2.0

T = TypeVar("T")


async def with_store(path: Path, work: Callable[[Store], T]) -> T:
    """Runs it in another thread, which stopping the server does not wait for."""

    def run() -> T:
        with Store(path) as store:
            return work(store)

    return await anyio.to_thread.run_sync(run, abandon_on_cancel=True)


def resume_position(request: Request) -> Position:
    last_id = request.headers.get("last-event-id", "")
    return tuple(map(int, last_id.split("."))) if re.fullmatch(r"\d{1,18}(\.\d{1,18})*", last_id, re.ASCII) else ()


def event_stream(path: Path, source: Source, closing: asyncio.Event) -> StreamingResponse:
    return StreamingResponse(_events(path, source, closing), media_type="text/event-stream")


async def _events(path: Path, source: Source, closing: asyncio.Event) -> AsyncIterator[bytes]:
    """No transaction stays open between events, so a browser that reads slowly holds up nothing but itself."""
    seen: object = None
    try:
        with Store(path) as polled:
            while not closing.is_set():
                began = time.monotonic()
                mark, first = source.mark(polled), seen is None
                while mark != seen:
                    event = await with_store(path, source.next)
                    if event is None or event.position is not None:
                        seen = mark
                    if event:
                        id = "" if event.position is None else f"id: {'.'.join(map(str, event.position))}\n"
                        yield b"%bdata: %b\n\n" % (id.encode(), msgspec.json.encode(event.data))
                rest = 0 if first else min(LONGEST_REST_S, REST_FACTOR * (time.monotonic() - began))
                await asyncio.sleep(max(POLL_S, rest))
    except StoreError:
        # The watcher reports it and starts a new store. The browser will come again.
        return
