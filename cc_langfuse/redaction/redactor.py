"""Applies the rules and the user's own patterns."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import re2

from cc_langfuse.errors import UserError
from cc_langfuse.redaction import assignments, credentials, private_keys, tokens
from cc_langfuse.redaction.json_values import Json, rewrite
from cc_langfuse.redaction.names import secrecy
from cc_langfuse.redaction.rule import MASK, Span, compiled, options, pattern_set
from cc_langfuse.redaction.values import is_secret

_RULES = (*tokens.RULES, *private_keys.RULES, *credentials.RULES, *assignments.RULES)
_MASK = MASK.encode()
# Colour codes, raw or escaped. They can stand inside a secret, as when grep highlights part of one.
_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)\[[0-9;]{0,40}[mK]"
_COLOURED = len(_RULES)
# Masking one secret can uncover the edge of another; in practice the second round finds nothing.
_MOST_ROUNDS = 8
# In {"name": "DB_PASSWORD", "value": ...} the name is a value itself.
_LABELS = ("name", "Name", "key", "Key")


class Redactor:
    """Replaces secrets with `MASK`. The user's `patterns` apply even where the built-in rules are not `enabled`."""

    def __init__(self, enabled: bool, patterns: Sequence[str] = ()) -> None:
        self._enabled = enabled
        self._patterns = tuple(patterns)
        self._own = [_compile_own(number, pattern) for number, pattern in enumerate(patterns, 1)]
        self._own_first_pass: Any = _own_first_pass(patterns) if patterns else None
        # The same few keys come with every tool call.
        self._read_key = lru_cache(maxsize=512)(lambda key: (self.mask(key), self._name_in(key)))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings and the rules. Too short to confirm a guess at a pattern."""
        digest = sha256(repr((self._enabled, sorted(set(self._patterns)))).encode())
        if self._enabled:
            for source in sorted(Path(__file__).parent.glob("*.py")):
                digest.update(source.read_bytes())
        return digest.hexdigest()[:8]

    def mask(self, text: str) -> str:
        """The same object if there is nothing to mask."""
        original = data = text.encode("utf-8", "replace")
        rounds = 0
        while data and (spans := self._secrets(data)) and rounds < _MOST_ROUNDS:
            data = _replace(data, spans)
            rounds += 1
        return text if data == original else data.decode(errors="replace")

    def mask_json(self, json_text: str) -> str:
        """Masks inside keys and strings, and whole values under a secret's name."""
        return rewrite(json_text, self._mask_value) if self._enabled or self._own else json_text

    def _secrets(self, data: bytes) -> list[Span]:
        suspects = _first_pass().Match(data) if self._enabled else None
        spans = list(_built_in_secrets(data, suspects)) if suspects else []
        if self._own:
            spans += self._own_secrets(data)
        return spans

    def _mask_value(self, value: Json, name: str = "") -> Json:
        if isinstance(value, str):
            return self._mask_named(value, name) if name else self.mask(value)
        if isinstance(value, dict):
            members = {}
            for key, item in value.items():
                masked_key, name = self._read_key(key) if len(key) < 80 else (self.mask(key), "")
                if key in ("value", "Value"):
                    name = self._name_in(next((value[label] for label in _LABELS if label in value), None))
                members[masked_key] = self._mask_value(item, name)
            return members
        if isinstance(value, list):
            # In a command's arguments, a flag names what follows it.
            flags = [self._name_in(item) if isinstance(item, str) and item[:2] == "--" else "" for item in value]
            return [self._mask_value(item, flag or name) for item, flag in zip(value, ["", *flags], strict=False)]
        if type(value) is int and (name or self._own):
            masked = self._mask_value(str(value), name)
            return value if masked == str(value) else masked
        return value

    def _mask_named(self, text: str, name: str) -> str:
        if not text.startswith("--") and is_secret(secrecy(name), text.encode()):
            return MASK
        if name.lower().endswith(("authorization", "cookie")):
            # The rules for these headers need to see the header's name.
            label = "Cookie: " if name.lower().endswith("cookie") else "Authorization: "
            return self.mask(label + text).removeprefix(label)
        return self.mask(text)

    def _name_in(self, label: Json) -> str:
        """The label if it names a secret, else the empty string."""
        return label if self._enabled and isinstance(label, str) and len(label) < 80 and secrecy(label) else ""

    def _own_secrets(self, data: bytes) -> Iterator[Span]:
        # Only between masks, or a pattern could match the mask itself and grow it with each round.
        for index in self._own_first_pass.Match(data) or ():
            start = 0
            for part in data.split(_MASK):
                for match in self._own[index].finditer(data, start, start + len(part)):
                    if match.end() > match.start():
                        yield match.span()
                start += len(part) + len(_MASK)


def _compile_own(number: int, pattern: str) -> Any:
    # A pattern may spell out the secret, so messages give its number only.
    where = f"Pattern {number} of CC_LANGFUSE_REDACT_PATTERNS"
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


def _own_first_pass(patterns: Sequence[str]) -> Any:
    try:
        return pattern_set(patterns, utf8=True)
    except re2.error:
        raise UserError(
            "CC_LANGFUSE_REDACT_PATTERNS is too large. Use fewer patterns, or smaller counts in {}."
        ) from None


@cache
def _first_pass() -> Any:
    """One automaton that tells which rules are worth running on a text. For most texts, none is."""
    return pattern_set([*(rule.hint or rule.pattern for rule in _RULES), _COLOUR])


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
    """Removes the codes and looks again. A code that joins two words is also tried as a space between them."""
    places, removed = [], [0]
    for code in re.finditer(_COLOUR.encode(), data):
        places.append(code.start() - removed[-1])
        removed.append(removed[-1] + len(code[0]))
    plain = re.sub(_COLOUR.encode(), b"", data)
    for start, end in _apply_rules(plain, _suspects(plain)):
        yield start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)]
    spaced = re.sub(_COLOUR.encode(), lambda code: b" " * len(code[0]), data)
    yield from _apply_rules(spaced, [index for index in _suspects(spaced) if index < len(tokens.RULES)])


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
