"""Applies the rules and the user's own patterns."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import re2

from cc_langfuse.errors import UserError
from cc_langfuse.redaction import assignments, credentials, private_keys, tokens
from cc_langfuse.redaction.json_values import Json, rewrite
from cc_langfuse.redaction.names import Secrecy, secrecy
from cc_langfuse.redaction.rule import MASK, Span, byte_options, compiled

_RULES = (*tokens.RULES, *private_keys.RULES, *credentials.RULES, *assignments.RULES)
_MASK = MASK.encode()
# Colour codes, raw or escaped. They can stand inside a secret, as when grep highlights part of one.
_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)\[[0-9;]{0,40}[mK]"
_COLOURED = len(_RULES)
# Masking one secret can uncover the edge of another; in practice the second round finds nothing.
_MOST_ROUNDS = 8


class Redactor:
    """Replaces secrets with `MASK`. The user's `patterns` apply even where the built-in rules are not `enabled`."""

    def __init__(self, enabled: bool, patterns: Sequence[str] = ()) -> None:
        self._enabled = enabled
        self._patterns = tuple(patterns)
        self._own = [_compile_own(number, pattern) for number, pattern in enumerate(patterns, 1)]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings and the rules. Too short to confirm a guess at a pattern."""
        digest = sha256(repr((self._enabled, sorted(set(self._patterns)))).encode())
        if self._enabled:
            for source in sorted(Path(__file__).parent.glob("*.py")):
                digest.update(source.read_bytes())
        return digest.hexdigest()[:8]

    def mask(self, text: str) -> str:
        """The same object if there is nothing to mask. `text` must be valid Unicode."""
        if not text:
            return text
        original = data = text.encode()
        for _ in range(_MOST_ROUNDS):
            suspects = _first_pass().Match(data) if self._enabled else None
            if not (suspects or self._own):
                break
            spans = [*_built_in_secrets(data, suspects or ()), *self._own_secrets(data)]
            masked = _replace(data, spans) if spans else data
            if masked == data:
                break
            data = masked
        return text if data is original else data.decode(errors="replace")

    def mask_json(self, json_text: str) -> str:
        """Masks inside keys and strings, and whole values under a secret's name."""
        return rewrite(json_text, self._mask_value) if self._enabled or self._own else json_text

    def _mask_value(self, value: Json, says: Secrecy = Secrecy.NONE) -> Json:
        if isinstance(value, str):
            return MASK if says and assignments.is_secret(says, value.encode()) else self.mask(value)
        if isinstance(value, dict):
            return dict(self._mask_members(value))
        if isinstance(value, list):
            return [self._mask_value(item, says) for item in value]
        if type(value) is int and (says or self._own):
            digits = str(value)
            masked = self._mask_value(digits, says)
            return value if masked == digits else masked
        return value

    def _mask_members(self, members: dict[str, Json]) -> Iterator[tuple[str, Json]]:
        for key, item in members.items():
            # {"name": "DB_PASSWORD", "value": ...} names its value too.
            name = members.get("name", members.get("key")) if key == "value" else key
            says = secrecy(name[-80:]) if self._enabled and isinstance(name, str) else Secrecy.NONE
            yield self.mask(key), self._mask_value(item, says)

    def _own_secrets(self, data: bytes) -> Iterator[Span]:
        # Only between masks, or a pattern could match the mask itself and grow it with each round.
        for pattern in self._own:
            start = 0
            for part in data.split(_MASK):
                for match in pattern.finditer(data, start, start + len(part)):
                    if match.end() > match.start():
                        yield match.span()
                start += len(part) + len(_MASK)


def _compile_own(number: int, pattern: str) -> Any:
    # A pattern may spell out the secret, so messages give its number only.
    where = f"Pattern {number} of CC_LANGFUSE_REDACT_PATTERNS"
    options = re2.Options()
    options.log_errors = False
    try:
        regex = re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise UserError(
            f"{where} is not valid: {reason}. Write one RE2 regular expression a line; "
            "RE2 has no lookahead, lookbehind or backreferences."
        ) from None
    if regex.search(b""):
        raise UserError(f"{where} matches the empty string. Make it need at least one character: + in place of *.")
    return regex


@cache
def _first_pass() -> Any:
    """One automaton that tells which rules are worth running on a text. For most texts, none is."""
    suspects = re2.Set.SearchSet(byte_options())
    for pattern in (*(rule.hint or rule.pattern for rule in _RULES), _COLOUR):
        suspects.Add(pattern.encode())
    suspects.Compile()
    return suspects


def _built_in_secrets(data: bytes, suspects: Sequence[int]) -> Iterator[Span]:
    if _COLOURED in suspects:
        return _secrets_under_colour(data)
    return _apply_rules(data, suspects)


def _apply_rules(data: bytes, suspects: Iterable[int]) -> Iterator[Span]:
    for index in suspects:
        if index != _COLOURED:
            rule = _RULES[index]
            yield from rule.secrets(data, compiled(rule.pattern).finditer(data))


def _secrets_under_colour(data: bytes) -> Iterator[Span]:
    # A space would split a highlighted secret, and nothing at all would join it to the word before: try both.
    yield from _apply_rules(
        spaced := re.sub(_COLOUR.encode(), lambda code: b" " * len(code[0]), data), _suspects(spaced)
    )
    plain = re.sub(_COLOUR.encode(), b"", data)
    places, removed = [], [0]
    if spans := list(_apply_rules(plain, _suspects(plain))):
        for code in re.finditer(_COLOUR.encode(), data):
            places.append(code.start() - removed[-1])
            removed.append(removed[-1] + len(code[0]))
    for start, end in spans:
        yield start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)]


def _suspects(data: bytes) -> Sequence[int]:
    return _first_pass().Match(data) or ()


def _replace(data: bytes, spans: list[Span]) -> bytes:
    parts: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += data[done:start], _MASK
        done = max(done, end)
    return b"".join([*parts, data[done:]])
