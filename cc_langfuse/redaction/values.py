"""Tells a secret from a placeholder, a word or a piece of code, by its looks alone.

These patterns run on one short value at a time, where `re` is quicker to call than RE2.
"""

from __future__ import annotations

import re

_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_UNSPEAKABLE = re.compile(rb"[b-df-hj-np-tv-xz]{6}|[B-DF-HJ-NP-TV-XZ]{6}")
_FILLER = re.compile(rb"(?i)x{6}|\*{3}|\.{3}|\xe2\x80[\xa6\xa2]|redacted|placeholder|your[-_ ]|[-_]here$")
_PLACEHOLDER = re.compile(
    rb"""(?ix)
    \$[{(].* | \$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|\d) | \$env:\w+ | %\w+% | %(?:\(\w+\))?[sdvq]
    | \{\{.* | [#]?\{[\w.\[\]'"()!: ]*\}? | <[^>]*>? | \[[a-z _-]*\] | @\w+@ | __\w+__ | \\\(.*
    | (?:op|vault|env|file|arn|secretref|ref\+\w+):.* | env\(.* | os\.environ/\w+
    | (?:my|the|some|a|an|new|old)?[-_ ]?(?:api|access|auth|bearer|client|secret)?[-_ ]?
      (?:key|token|secret|password|passwd|pass|pwd|value|credentials?)
    | your\w* | x+ | \W* | true | false | null | none | nil | undefined | yes | no | on | off | todo | tbd | n/a
    | string | str | required | optional | unset | empty | hidden | masked | include | omit | same-origin | inherit
    """
)
_PATH = re.compile(
    rb"(?:~|\.{1,2}|\$\w+)?/[\w.@-]+(?:/[\w.@ -]*)*|[A-Za-z]:\\.*|[\w./-]+\.(?:pem|key|json|txt|ya?ml|env)"
)
_URL = re.compile(rb"[a-z][a-z0-9+]*://")


def looks_random(value: bytes) -> bool:
    """Generated text changes between capitals, small letters and digits far more often than words do."""
    pieces = _PIECE.findall(value, 0, 200)
    size = sum(map(len, pieces))
    if size < 8:
        return False
    separators = min(len(value), 200) - size
    changes = len(pieces) - 1 - separators
    return changes * 4.5 >= size or (size >= 16 and bool(_UNSPEAKABLE.search(value, 0, 200)))


def is_filled_in(value: bytes) -> bool:
    """False for a sample that only has the outline of a secret, such as `sk-ant-your-key-here`."""
    return not _FILLER.search(value, 0, 200)


def is_literal(value: bytes) -> bool:
    """False for what stands in for a secret: a variable, a template, a sample, or where to find it."""
    value = value[:200]
    if _PLACEHOLDER.fullmatch(value) or _URL.match(value) or not is_filled_in(value):
        return False
    return not _PATH.fullmatch(value) or (value[:1] == b"/" and b"." not in value and looks_random(value))


def is_generated(value: bytes) -> bool:
    return looks_random(value) and is_literal(value)
