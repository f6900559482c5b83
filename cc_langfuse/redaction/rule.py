"""What a masking rule is, and the pieces that rules are written with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Protocol

import re2
from msgspec import Struct

MASK = "[REDACTED]"

# Byte offsets into UTF-8.
Span = tuple[int, int]

# Text is often quoted inside other text, so a word can also start after an escape: \n, \u003d, %20.
START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u00[0-9a-f]{2}|%[0-9A-F]{2})"
QUOTE = r"""(?:\\*["'`])"""


class Match(Protocol):
    def span(self, group: int = 0) -> Span: ...
    def group(self, group: int = 0) -> bytes: ...


class Rule(Struct, frozen=True):
    # RE2 syntax, matched against bytes.
    pattern: str
    # Picks the secrets, given the text and the pattern's matches in it.
    secrets: Callable[[bytes, Iterable[Match]], Iterable[Span]]
    # Stands in for the pattern in the first pass, where that would need too many automaton states.
    # It must match every text that holds a secret for this rule.
    hint: str = ""


def byte_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    return options


@cache
def compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), byte_options())


def captured(is_secret: Callable[[bytes], bool]) -> Callable[[bytes, Iterable[Match]], Iterable[Span]]:
    """For a pattern whose first group is the secret, if it passes the test."""
    return lambda _, matches: (match.span(1) for match in matches if is_secret(match.group(1)))
