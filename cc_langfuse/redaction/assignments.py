"""Values that are secret because of the name they are given, in any syntax: env, YAML, JSON, code, flags, XML."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cc_langfuse.redaction.names import CHINESE, STEMS, Secrecy, secrecy
from cc_langfuse.redaction.rule import MASK, QUOTE, Match, Rule, Span
from cc_langfuse.redaction.values import is_literal, looks_random

_NAME = rf"(?i:{STEMS})[\w-]*"
_SPACE = r"[ \t]*"
_LINE_BREAK = r"(?:\s|\\+[nr])"
_TYPE = r"(?::[ \t]*&?(?:'static )?(?i:str|string|bytes|secretstr|final|optional)[\w\[\]|? ]{0,16}| string )"
_ASSIGNS = rf"{QUOTE}?\]?(?:\*\*)?{_TYPE}?{_SPACE}(?:[:?]?=|=>|:|\xef\xbc\x9a)(?:\*\* )?{_SPACE}"

# Each pattern ends where the value begins. Its name is read back from the text, as the stem is only part of it.
_HEADS = (
    rf"{_NAME}{_ASSIGNS}",
    # A value on the next line, where a formatter or a YAML block put it.
    rf"{_NAME}{QUOTE}?(?::[ ]*[|>]-?|{_SPACE}=[ ]*\(|{_SPACE}[:=])\r?\n[ \t]+",
    # name: X / value: Y, as in Kubernetes, and name="X" value="Y", as in XML.
    rf"{_NAME}{QUOTE}?,?{_LINE_BREAK}+{QUOTE}?(?i:value|default){QUOTE}?{_SPACE}[:=]{_SPACE}",
    # setenv("X", "Y"), define('X', 'Y')
    rf"{_NAME}{QUOTE},[ ]*",
    # <password>Y</password>
    rf"{_NAME}>(?:<!\[CDATA\[)?",
    # --password Y, ENV X Y, "the password is Y"
    rf"{_NAME}(?: is:?)?[ \t]+",
)

_NAME_BEFORE = re.compile(rb"[\w.-]{0,64}")
_NAME_REST = re.compile(rb"[\w-]{0,64}")
_OPENING = re.compile(rb"""(?:[bruf@]|SecretStr\(|\[\]byte\()?(\\{0,7}["'`]|&quot;|\xe2\x80\x9c)""")
# Stops at white space, quotes, escaped line ends, CJK text, closing tags, and the next parameter of a list.
_BARE = rb"""(?:[^\s"'`\\<&;,\x80-\xff]|[\xc2-\xdf][\x80-\xbf]|\\(?![\\nr"'])|<(?![/a-z])|[&;,](?=[^\s"'])(?![\w. -]{1,40}[=:]))"""
_BARE_START = re.compile(_BARE + rb"{1,200}")
_BARE_REST = re.compile(_BARE + rb"*+")
_QUOTED_LIMIT = 8192

_EXPRESSION = re.compile(
    rb"[-!*&@$:(\[{]*[A-Za-z_][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*(?:[(\[<].*|[!?:)\]}]*)|[(\[{=>|/].*"
)
_IDENTIFIER = re.compile(rb"[A-Za-z_$][\w$]*")
_WORDS = re.compile(rb"[A-Za-z_ .:/-]+")
_HASH_OR_ID = re.compile(rb"[0-9a-fA-F-]+|[a-z]+_01[A-Za-z0-9]{22}|sha\d+[:-].*")
_NUMBER = re.compile(rb"[\d.,_-]+[a-zA-Z%]{0,2}")
_MESSAGE = re.compile(
    rb"[A-Z\x80-\xff].* .*|.*(?i:password|secret|token|key).* .*|.* .*(?i:password|secret|token|key).*"
)
_LINE_END = re.compile(rb"""[ \t]*(?:[\r\n#"']|\\+[nr"]|\Z)""")
_DECLARED = re.compile(rb"(?:\b(?:const|let|var|val|final|String|string|auto)\s|[(,] ?)\Z")
_VARIABLE_WORDS = re.compile(rb"(?i)pass|pwd|secret|key|token|cred|input|value|text|string|hash|config|param|arg")


def is_secret(name_says: Secrecy, value: bytes) -> bool:
    """Whether a string literal with such a name is a secret."""
    value = value[:200]
    if not name_says or len(value) < 3 or value.startswith(MASK.encode()) or not is_literal(value):
        return False
    if name_says is Secrecy.CERTAIN:
        names_a_variable = value.isupper() and b"_" in value and not looks_random(value)
        return not (names_a_variable or _MESSAGE.fullmatch(value) or value[0] >= 0xE0)
    if b" " in value or not value.isascii() or _NUMBER.fullmatch(value):
        return False
    if name_says is Secrecy.LIKELY:
        return looks_random(value)
    return len(value) >= 20 and looks_random(value) and not _HASH_OR_ID.fullmatch(value)


def _quoted_value(text: bytes, opening: re.Match[bytes]) -> Span:
    quote, start = opening[1], opening.end()
    closing = b"\xe2\x80\x9d" if quote[0] > 0x7F else quote
    end = text.find(closing, start, start + _QUOTED_LIMIT)
    while end > start and text[end - 1] == 0x5C and text[end - 2] != 0x5C:
        end = text.find(closing, end + 1, start + _QUOTED_LIMIT)
    if end < 0 or text.find(b"\n", start, end) >= 0:
        # Cut off, or the quote closed some other string.
        bare = _BARE_REST.match(text, start)
        return start, bare.end() if bare and looks_random(bare[0][:200]) else start
    return start, end


def _is_code(value: bytes, in_settings: bool) -> bool:
    """Whether an unquoted value is an expression. `in_settings` where the line reads like one of a settings file."""
    if not _EXPRESSION.fullmatch(value):
        return False
    if not _IDENTIFIER.fullmatch(value):
        first = _IDENTIFIER.search(value)
        plain = value.rstrip(b"!?")
        if _IDENTIFIER.fullmatch(plain) and any(byte in b"0123456789" for byte in plain):
            return False
        return not (first and len(first[0]) >= 6 and looks_random(first[0])) and not (
            value[:1] == b"/" and looks_random(value)
        )
    if looks_random(value):
        return False
    if _WORDS.fullmatch(value):
        return not (in_settings and value.isalpha() and value.islower() and len(value) >= 6)
    return b"_" in value and bool(_VARIABLE_WORDS.search(value))


def _bare_value(text: bytes, name_start: int, name: bytes, link: bytes, start: int, says: Secrecy) -> Span | None:
    found = _BARE_START.match(text, start)
    if not found:
        return None
    value = found[0]
    if not any(opener in value for opener in (b"(", b"[", b"{")):
        value = value.rstrip(b")]}>").removesuffix(b".") if len(value) < 200 else value
    end = start + len(value)
    before = text[max(0, name_start - 8) : name_start]
    # Nothing but a literal can follow FOO=, --foo, ?foo= or ;Foo=, nor stand in <foo></foo>.
    literal = (
        name.startswith(b"-")
        or (link == b"=" and (name.isupper() or before.endswith((b"?", b"&", b";", b":"))))
        or link.startswith(b">")
    )
    if literal and text[end : end + 1] != b"," and not (b"(" in value or b"[" in value or b"env." in value):
        code = False
    else:
        alone = bool(_LINE_END.match(text, end)) and not _DECLARED.search(before)
        in_settings = alone and not name.startswith((b"self.", b"this.")) and (b":" in link or link == b"=")
        code = _is_code(value, in_settings)
    if code or not is_secret(says, value) or (_NUMBER.fullmatch(value) and len(value) < 4):
        return None
    rest = _BARE_REST.match(text, end) if len(value) >= 200 else None
    return start, rest.end() if rest else end


def _weigh(text: bytes, name_start: int, name: bytes, link: bytes, start: int) -> Secrecy:
    """What the name says, given how loosely it is tied to the value."""
    says = secrecy(name.decode())
    if not says:
        return says
    before = text[max(0, name_start - 4) : name_start]
    if link.startswith(b">"):
        return says if before.endswith((b"<", b":")) else Secrecy.NONE
    if link.isspace() and (name.startswith(b"--") or before in (b"ENV ", b"set ", b"etx ")):
        return says if text[start : start + 1] != b"-" and len(link) == 1 else Secrecy.NONE
    if link.strip() in (b"", b"is", b"is:") or link.rstrip().endswith(b",") or b"\n" in link.rstrip(b" \t")[-1:]:
        return min(says, Secrecy.LIKELY) if says is Secrecy.CERTAIN else min(says, Secrecy.POSSIBLE)
    if before.endswith((b"?", b"&")) and link == b"=":
        return max(says, Secrecy.LIKELY)
    if says is Secrecy.LIKELY and name.isupper() and name.endswith(b"_TOKEN"):
        return Secrecy.CERTAIN
    return says


def _named_values(text: bytes, heads: Iterable[Match]) -> Iterator[Span]:
    done = 0
    for head in heads:
        stem, start = head.span()
        if stem < done:
            continue
        lead = _NAME_BEFORE.match(text[max(0, stem - 64) : stem][::-1])
        rest = _NAME_REST.match(text, stem)
        assert lead
        assert rest
        name_start = stem - lead.end()
        if text[name_start - 1 : name_start] == b"\\" and text[name_start] in b"nrt" and name_start < stem:
            name_start += 1
        name, link = text[name_start : rest.end()], text[rest.end() : start]
        says = _weigh(text, name_start, name, link, start)
        if says and (span := _value(text, name_start, name, link, start, says)):
            done = span[1]
            yield span


def _value(text: bytes, name_start: int, name: bytes, link: bytes, start: int, says: Secrecy) -> Span | None:
    if opening := _OPENING.match(text, start):
        start, end = _quoted_value(text, opening)
        return (start, end) if is_secret(says, text[start:end]) else None
    return _bare_value(text, name_start, name, link, start, says)


def _after_chinese_name(text: bytes, heads: Iterable[Match]) -> Iterator[Span]:
    done = 0
    for head in heads:
        stem, start = head.span()
        if stem >= done and (span := _value(text, stem, b"-", b"=", start, Secrecy.CERTAIN)):
            done = span[1]
            yield span


_CHINESE_HEAD = rf"(?:{CHINESE}){QUOTE}?{_SPACE}(?:(?:是|为|為|は){_SPACE}(?::|：)?|[:=]|：){_SPACE}"
_SOME_VALUE = r"""[^\s,;)]{3}"""
_LONG_VALUE = rf"""{QUOTE}?[\w+/=.!@#$%^&*-]{{8}}"""

RULES = (
    Rule(_HEADS[0], _named_values),
    *(Rule(head, _named_values) for head in _HEADS[1:]),
    Rule(_CHINESE_HEAD, _after_chinese_name),
)
