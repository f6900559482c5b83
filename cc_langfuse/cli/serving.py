"""What `open` and `demo` do."""

from __future__ import annotations

import runpy
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

import cc_langfuse
from cc_langfuse.cli.common import current_store, open_store
from cc_langfuse.daemon.lock import running_pid
from cc_langfuse.errors import UserError
from cc_langfuse.model import Scope
from cc_langfuse.page.server import link_of_process, open_in_browser, session_link
from cc_langfuse.settings import Settings
from cc_langfuse.store.sessions import find_session, sessions_changed

DEMO_SCRIPT = Path("transcript_demo", "generate_streaming_transcript.py")


def show_page(settings: Settings, session_prefix: str | None, *, browser: bool) -> None:
    session_id = None
    if session_prefix is not None:
        with current_store(settings) as store:
            session_id = find_session(store, session_prefix).id
    pid = running_pid(settings)
    if link := pid and link_of_process(settings, pid):
        _announce(settings, session_link(link, session_id), browser)
    else:
        print("Serving the page until Ctrl-C. Nothing is sent.", file=sys.stderr)
        _serve(settings, lambda link: _announce(settings, session_link(link, session_id), browser))


def show_demo(settings: Settings, speed: float, *, browser: bool) -> None:
    if not speed > 0:
        raise UserError(f"--speed is {speed:g}. Give a number above 0, such as 5.")
    play, stop = _demo_player(), threading.Event()
    with tempfile.TemporaryDirectory(prefix="cc-langfuse-demo-") as folder:
        home = Path(folder).resolve()
        (projects := home / "projects").mkdir()
        settings = replace(settings, claude_dir=home, watch_dirs=(projects,), state_dir=home / "state", host="demo")
        player = threading.Thread(target=play, args=(projects, speed, stop))

        def announce(link: str) -> None:
            """Waits for the session, whose id is new each time, so that the link can lead straight to it."""
            with open_store(settings) as store:
                while not (sessions := sessions_changed(store)):
                    if stop.wait(0.05):
                        return
            _announce(settings, session_link(link, sessions[0].id), browser)

        threads = [player]

        def begin(link: str) -> None:
            threads.append(threading.Thread(target=announce, args=(link,)))
            for thread in threads:
                thread.start()

        if hasattr(signal, "SIGHUP"):
            # Closing the terminal must remove the folder too.
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
        print("Playing a sample session. Nothing is sent or kept. Ctrl-C ends it.", file=sys.stderr)
        try:
            _serve(settings, begin)
        finally:
            stop.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


def _demo_player() -> Callable[[Path, float, threading.Event], object]:
    """It lies inside the package in a wheel, and beside it in a checkout."""
    package = Path(cc_langfuse.__file__).parent
    script = package / DEMO_SCRIPT if (package / DEMO_SCRIPT).exists() else package.parent / DEMO_SCRIPT
    play: Callable[[Path, float, threading.Event], object] = runpy.run_path(str(script))["play"]
    return play


def _serve(settings: Settings, on_page: Callable[[str], None]) -> None:
    from cc_langfuse.daemon.watcher import run_watcher

    # A failure of the store inside this block is explained to the user.
    with open_store(settings):
        run_watcher(replace(settings, web=True), Scope(settings.watch_dirs), exclusive=False, on_page=on_page)


def _announce(settings: Settings, link: str, browser: bool) -> None:
    print(link, flush=True)
    if browser:
        open_in_browser(settings, link)
