"""Credentials that are known by their place: in a URL, a header, or a program's arguments."""

from __future__ import annotations

import binascii
from base64 import b64decode

from cc_langfuse.redaction.rule import QUOTE, START, Rule, captured
from cc_langfuse.redaction.values import is_generated, is_literal, looks_random

_ARGUMENT = r"""("[^"\n]+"|'[^'\n]+'|[^\s"'`\\;|)-][^\s"'`\\;|)]*)"""
_SAME_COMMAND = r"(?:[ \t](?:[^\n|;&]|\\\n)*?)?[ \t]"
_HEADER_IS = rf"{QUOTE}?\]?[ \t]*(?:[:=,]|=>)[ \t]*{QUOTE}?"
_CREDENTIAL = r"[\w.~+/=:|%-]"


def _is_argument(value: bytes) -> bool:
    return is_literal(value.strip(b"\"'"))


def _is_credential(value: bytes) -> bool:
    """After an authentication scheme, anything but a word or a placeholder."""
    return is_literal(value) and (looks_random(value) or any(byte in b"0123456789=" for byte in value))


def _is_basic_login(value: bytes) -> bool:
    try:
        login = b64decode(value[:200], validate=True)
    except binascii.Error:
        return False
    return b":" in login and login.isascii() and login.decode().isprintable()


def _has_session_cookie(cookies: bytes) -> bool:
    values = [cookie.partition(b"=")[2].strip() for cookie in cookies[:4096].split(b";")]
    return any(len(value) >= 6 and _is_credential(value) for value in values)


def _option(program: str, option: str) -> Rule:
    """A short option that means a password only to certain programs."""
    return Rule(
        rf"{START}(?:{program}){_SAME_COMMAND}{option}{_ARGUMENT}", captured(_is_argument), rf"(?:{program})[ \t]"
    )


RULES = (
    # The password runs to the last @, since people do not escape it.
    Rule(r"""://[^\s:/?#"'`<>]*:([^\s/"'`<>]+|[A-Za-z][^\s@"'`<>:]*)@[\w\[$%{/-]""", captured(is_literal)),
    Rule(r"://([\w.~%-]{16,})(?::|:x-oauth-basic)?@[\w-]", captured(is_generated)),
    # Go's MySQL driver, and Oracle's.
    Rule(r"""\w:([^\s:"'`]+)@(?:tcp|unix)\(""", captured(is_literal), r"@(?:tcp|unix)\("),
    Rule(r"""(?:jdbc:oracle:\w+:|sqlplus )\w+/([^\s@"'`]+)@""", captured(is_literal)),
    Rule(
        r"[?&;](?i:sig|signature|x-amz-signature|x-goog-signature|code|sid)=([\w%+/=.~-]{16,})", captured(is_generated)
    ),
    Rule(rf"(?i:authorization){_HEADER_IS}(?:[A-Za-z-]{{3,12}} +)?({_CREDENTIAL}{{6,}})", captured(_is_credential)),
    Rule(rf"(?:[Bb]earer|BEARER)(?: +|%20)({_CREDENTIAL}{{12,}})", captured(is_generated)),
    Rule(r"Basic +([A-Za-z0-9+/]{6,}={0,2})", captured(_is_basic_login)),
    Rule(
        rf"""(?:(?i:cookie){_HEADER_IS}|(?:--cookie| -b) {QUOTE}?)([\w.-]+=[^\s"'`\\;]*(?:; ?[\w.-]+=[^\s"'`\\;]*)*)""",
        captured(_has_session_cookie),
    ),
    Rule(
        rf"""{START}(?:curl|wget|http|xh){_SAME_COMMAND}(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =]|-a |--auth[ =])"""
        rf"""{QUOTE}?[^\s:"']*:([^\s"'`\\]+)""",
        captured(is_literal),
        r"(?:curl|wget|http|xh)[ \t]",
    ),
    _option(r"mysql(?:dump|admin|import|sh)?|mariadb(?:-dump)?|7z[az]?|unrar", "-p"),
    _option(r"sshpass", "-p ?"),
    _option(r"(?:docker|podman|nerdctl|az|oc|cf|registry) login|mongo(?:sh|dump|restore|export|import)?", "-p "),
    _option(r"redis-cli|valkey-cli", "(?:-a|AUTH|auth) "),
    _option(r"sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|unzip|zip", "-P "),
    _option(r"ldap(?:search|add|modify|delete|whoami)|add-generic-password", "-w "),
    _option(r"htpasswd -\w*b\w*", r"\S+ \S+ "),
    Rule(
        rf"(?:-pass(?:in|out|word)? pass:|-(?:store|key)pass |requirepass |masterauth ){_ARGUMENT}",
        captured(_is_argument),
    ),
    Rule(
        rf"""(?:echo|printf) (?:-n )?{_ARGUMENT} *\| *(?:sudo -S|[^\n|]*--password-stdin)""",
        captured(_is_argument),
        r"sudo -S|--password-stdin",
    ),
    # .netrc, and SQL.
    Rule(r"""\blogin[ \t]+\S+\s+(?:\d+(?:\t|\xe2\x86\x92)\s*)?password[ \t]+([^\s"'`\\]+)""", captured(is_literal)),
    Rule(
        r"(?:(?i:identified (?:with \w+ )?by|(?:with|login|encrypted) password)|PASSWORD) '([^'\n]+)'",
        captured(is_literal),
    ),
    Rule(
        r"""(?i:(?:basic_?auth|auth ?= ?|\.login|credentials?)\()["'][^"'\n]+["'], ?["']([^"'\n]+)["']""",
        captured(is_literal),
    ),
)
