"""Who may see the page: its token, tickets and cookie, and the check of every request."""

from __future__ import annotations

import hmac
import os
import re
import secrets
import tempfile
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cc_langfuse.settings import Settings

TOKEN_FILE = "langfuse_page_token"
TICKET_LIFE_S = 120
# Any port, so that a tunnel such as `ssh -L 9000:127.0.0.1:4567` works.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
# Plotly adds an empty style element and fills it through the CSSOM, so the hash of no text at all lets it work.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def page_token(settings: Settings) -> str:
    """Made on first use and kept, so that an open tab outlives a restart."""
    path = settings.state_dir / TOKEN_FILE
    if path.exists() and (token := re.fullmatch(rb"\s*([\w-]{32,})\s*", path.read_bytes())):
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        return token[1].decode()
    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    fresh = secrets.token_urlsafe(24)
    with tempfile.NamedTemporaryFile("w", dir=settings.state_dir, delete=False) as file:
        file.write(fresh)
    os.replace(file.name, path)
    return fresh


def page_link(port: int, token: str) -> str:
    return f"http://127.0.0.1:{port}/?token={token}"


def is_loopback(host: str) -> bool:
    return _LOOPBACK_HOST.fullmatch(host) is not None


def make_ticket(token: str) -> str:
    """Stands in for the token on a browser's command line, which other users of the machine can read."""
    return _signed(token, f"{int(time.time()) + TICKET_LIFE_S}.{secrets.token_hex(4)}")


def _signed(token: str, claim: str) -> str:
    return f"{claim}.{hmac.digest(token.encode(), claim.encode(), 'sha256').hex()[:32]}"


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._spent: set[str] = set()

    @property
    def token(self) -> str:
        """Read each time, so that deleting the file shuts out the old token at once."""
        return page_token(self._settings)

    def admits(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(), self.token.encode())

    def redeems(self, ticket: str) -> bool:
        """A ticket is good once, and only for a short while."""
        claim = ticket.rpartition(".")[0]
        if ticket in self._spent or not hmac.compare_digest(ticket.encode(), _signed(self.token, claim).encode()):
            return False
        self._spent.add(ticket)
        return time.time() < int(claim.partition(".")[0])


class Guard:
    """All data lies under /api. The rest is the page's code, which a browser must load before it can show a token."""

    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_data = scope["path"].startswith("/api")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                headers["Cache-Control"] = "no-store" if is_data or scope["query_string"] else "no-cache"
            await send(message)

        answer = self._own_answer(scope["path"], Headers(scope=scope), is_data) or self._app
        await answer(scope, receive, send_guarded)

    def _own_answer(self, path: str, headers: Headers, is_data: bool) -> Response | None:
        host = headers.get("host", "")
        if not is_loopback(host):
            return PlainTextResponse("This page answers only at 127.0.0.1 and localhost.", 403)
        if not is_data:
            return None
        own_origin = f"http://{host}"
        if headers.get("origin", own_origin) != own_origin or headers.get("sec-fetch-site", "").endswith("-site"):
            return PlainTextResponse("Other sites may not read this page.", 403)
        offered = headers.get("authorization", "").removeprefix("Bearer ")
        if path == "/api/token" and (self._gate.admits(offered) or self._gate.redeems(offered)):
            return PlainTextResponse(self._gate.token)
        if not self._gate.admits(offered):
            return PlainTextResponse("The token is missing or wrong. Run `cc-langfuse open`.", 401)
        return None
