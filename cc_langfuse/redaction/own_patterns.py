"""The user's own patterns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import re2

from cc_langfuse.errors import UserError
from cc_langfuse.redaction.rule import MASK, Span, options, pattern_set

_SETTING = "CC_LANGFUSE_REDACT_PATTERNS"


class OwnPatterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._each = [_compile(number, pattern) for number, pattern in enumerate(patterns, 1)]
        try:
            self._first_pass = pattern_set(patterns, utf8=True)
        except re2.error:
            raise UserError(f"{_SETTING} is too large. Use fewer patterns, or smaller repeat counts.") from None

    def secrets(self, data: bytes) -> Iterator[Span]:
        # Only between masks, or a pattern could match the mask itself and grow it each time.
        for index in self._first_pass.Match(data) or ():
            start = 0
            for part in data.split(MASK.encode()):
                for match in self._each[index].finditer(data, start, start + len(part)):
                    if match.end() > match.start():
                        yield match.span()
                start += len(part) + len(MASK)


def _compile(number: int, pattern: str) -> Any:
    # A pattern may spell out the secret, so messages give its number only.
    where = f"Pattern {number} of {_SETTING}"
    try:
        regex = re2.compile(pattern.encode(), options(utf8=True))
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise UserError(
            f"{where} is not valid: {reason}. Write one RE2 regular expression a line; "
            "RE2 has no lookahead, lookbehind or backreferences."
        ) from None
    if regex.search(b""):
        raise UserError(f"{where} matches the empty string. Make it need at least one character: + in place of *.")
    return regex
