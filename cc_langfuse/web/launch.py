"""Finds a watcher's page, and opens a page in the user's browser."""

from __future__ import annotations

import os
import subprocess
import sys
from urllib.parse import quote

import psutil

from cc_langfuse.settings import Settings
from cc_langfuse.web.access import make_ticket, page_link, page_token


def link_of_process(settings: Settings, pid: int) -> str | None:
    """Asking the system which port it listens on leaves no file to go stale."""
    try:
        sockets = psutil.Process(pid).net_connections("tcp4")
    except psutil.Error:
        return None
    ports = [found.laddr.port for found in sockets if found.status == psutil.CONN_LISTEN]
    return page_link(ports[0], page_token(settings)) if ports else None


def session_link(link: str, session_id: str | None) -> str:
    return f"{link}#/session/{quote(session_id, safe='')}/flow" if session_id else link


def open_in_browser(settings: Settings, link: str) -> None:
    """Returns at once. With no screen there is only the printed link: a text browser could not show the page."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    token = page_token(settings)
    address = link.replace(f"token={token}", f"ticket={make_ticket(token)}")
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", address],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # Ctrl-C here must not close the browser.
        start_new_session=True,
    )
