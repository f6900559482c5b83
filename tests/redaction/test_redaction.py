import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cc_langfuse.errors import UserError
from cc_langfuse.redaction import MASK, Redactor
from tests.redaction.samples import HARMLESS, PLACED, PRIVATE_KEYS, TOKENS, fill

redactor = Redactor(True)
KEY = fill("ghp_«36»", Random(0))[0]


def survivors(parts, masked):
    return [part for part in parts if len(part) >= 5 and (part[:8] in masked or part[-8:] in masked)]


@pytest.mark.parametrize("shape", TOKENS + PRIVATE_KEYS + PLACED)
def test_secret_is_masked_in_text_and_in_json(shape):
    text, parts = fill(shape, Random(shape))
    masked = redactor.mask(f"first line\n{text}\nlast line")
    assert MASK in masked
    assert not survivors(parts, masked)
    assert masked.endswith("\nlast line")
    assert redactor.mask(masked) == masked
    as_json = json.dumps({"edits": [{"new": f"first line\n{text}\nlast line"}]})
    assert json.loads(redactor.mask_json(as_json)) == {"edits": [{"new": masked}]}


@pytest.mark.parametrize("around", ["密钥{}请保密", 'x\\n{}\\"', "a%3D{}&b", "\x1b[1m{}\x1b[0m", "KEY_{}", "({})."])
def test_token_is_masked_whatever_touches_it(around):
    for shape in TOKENS:
        token, parts = fill(shape, Random(shape))
        assert not survivors(parts, redactor.mask(around.format(token))), shape


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_left_alone(text):
    assert redactor.mask(text) is text
    as_json = json.dumps({"command": text}, indent=1)
    assert redactor.mask_json(as_json) is as_json


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("postgres://app:", "@db:5432/shop"),
        ("Server=db;Password=", ";Initial Catalog=shop"),
        ("https://example.com/?api_key=", "&page=2"),
        ('{"secret": "', '", "user": "me"}'),
        ("密码是", "，请连接"),
        ("(the password is ", ")."),
    ],
)
def test_only_the_secret_goes(before, after):
    assert redactor.mask(before + fill("«15»7", Random(1))[0] + after) == before + MASK + after


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"password": "sesame", "max_tokens": 5}, {"password": MASK, "max_tokens": 5}),
        ({"db": {"passwords": ["hunter22"], "password": 123456}}, {"db": {"passwords": [MASK], "password": MASK}}),
        ({"name": "DB_PASSWORD", "value": "sesame"}, {"name": "DB_PASSWORD", "value": MASK}),
        ({"args": ["--password", "sesame", "run"]}, {"args": ["--password", MASK, "run"]}),
        ({"Authorization": "Token abc123def"}, {"Authorization": f"Token {MASK}"}),
        ({"Cookie": "a=b; sid=abc123def"}, {"Cookie": MASK}),
        ({KEY: 1}, {MASK: 1}),
        ({"key": "Enter", "token": "identifier"}, {"key": "Enter", "token": "identifier"}),
    ],
)
def test_json_is_masked_by_its_names(given, expected):
    assert json.loads(redactor.mask_json(json.dumps(given))) == expected


@pytest.mark.parametrize("text", [f'{{"cut off": "{KEY}', "[" * 5000 + f'"{KEY}"' + "]" * 5000], ids=["cut", "deep"])
def test_json_that_cannot_be_walked_is_masked_as_one_string(text):
    assert json.loads(redactor.mask_json(text)) == text.replace(KEY, MASK)


@pytest.mark.parametrize("shape", ["password={}", "Bearer {}", "-----BEGIN " + "PRIVATE KEY-----\n{}"])
def test_a_very_long_secret_is_masked_to_its_end(shape):
    assert redactor.mask(shape.format(fill("«100000»", Random(2))[0]) + " end") == shape.format(MASK) + " end"


_FRAGMENTS = [fill(shape, Random(3))[0] for shape in TOKENS[::9] + PRIVATE_KEYS[::4] + PLACED]
_PIECES = st.one_of(
    st.tuples(st.sampled_from(_FRAGMENTS + HARMLESS), st.integers(0, 60)).map(lambda pair: pair[0][: pair[1] or None]),
    st.sampled_from([" ", "\n", '"', "\\", "=", MASK, "\x1b[0m", "é", "密"]),
    st.text(max_size=3),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(_PIECES, max_size=6).map("".join))
def test_masking_twice_changes_nothing_and_breaks_no_character(text):
    masked = redactor.mask(text)
    assert redactor.mask(masked) == masked
    assert set(masked) <= set(text + MASK)


def test_own_patterns_apply_even_with_the_rules_off():
    own = Redactor(False, [r"ACME-\d+", "客户.号"])
    assert own.mask(f"ACME-12 客户甲号 {KEY}") == f"{MASK} {MASK} {KEY}"
    assert json.loads(own.mask_json('{"password": "sesame", "b": "\\u0041CME-7"}')) == {"password": "sesame", "b": MASK}


def test_own_pattern_does_not_eat_the_mask():
    own = Redactor(True, ["[A-Z]{4}"])
    assert own.mask(own.mask("an ACME order")) == f"an {MASK} order"


@pytest.mark.parametrize("pattern", ["(hush", "(?<=x)hush", "(hush)*", "hush|", "hush{5000}"])
def test_bad_pattern_is_named_but_not_shown(pattern):
    with pytest.raises(UserError, match="Pattern 2 of CC_LANGFUSE_REDACT_PATTERNS") as error:
        Redactor(True, ["fine", pattern])
    assert "hush" not in str(error.value)


def test_fingerprint_follows_the_settings():
    choices = [(True, []), (False, []), (True, ["a"]), (False, ["a"]), (True, ["b"])]
    assert len({Redactor(*choice).fingerprint for choice in choices}) == len(choices)
    assert Redactor(True, ["a", "b"]).fingerprint == Redactor(True, ["b", "a"]).fingerprint
