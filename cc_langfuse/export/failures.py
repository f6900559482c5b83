"""The ways in which a request can fail. Each message names the cause, and holds no key and no conversation text."""

from __future__ import annotations


class Failure(Exception):
    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Unreachable(Failure):
    """No connection was made, so nothing was sent."""


class Throttled(Failure):
    """Nothing was stored; the server wants a pause."""


class Unsure(Failure):
    """The server may or may not have stored what it was sent."""


class Misconfigured(Failure):
    """Nothing was stored, and nothing will be until a setting or the server changes."""


class KeysRefused(Misconfigured):
    pass


class NotServed(Misconfigured):
    """The route is not there, or is closed to us."""


class Forbidden(NotServed):
    """A firewall also answers so to a request whose content it dislikes."""


class TooLarge(Misconfigured):
    pass


class Invalid(Misconfigured):
    """The server refused the request's content."""
