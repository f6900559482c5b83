import json

import pytest

from cc_langfuse.redaction import cut, cut_json


def test_text_is_cut_by_characters_with_a_mark():
    assert cut("一二三", 3) == "一二三"
    assert cut("一二三四五", 3) == "一二三… [truncated 2 chars]"


def test_json_keeps_its_shape_and_its_short_values():
    edit = {"old": "a" * 500, "new": '"\n' * 500, "file_path": "/a.py", "all": True}
    assert json.loads(cut_json(json.dumps(edit), 100)) == edit | {
        "old": cut(edit["old"], 100),
        "new": cut(edit["new"], 100),
    }


def test_json_whose_strings_all_fit_is_unchanged():
    text = json.dumps({"old": "a" * 90, "new": "b" * 90}, indent=2)
    assert cut_json(text, 100) is text


@pytest.mark.parametrize(
    "value",
    [
        list(range(100_000)),
        ["x" * 900] * 1000,
        [[[]]] * 100_000,
        {str(number): "x" * 50 for number in range(10_000)},
        {"k" * 100_000: 1},
    ],
)
def test_huge_json_is_bounded(value):
    shortened = cut_json(json.dumps(value), 1000)
    assert type(json.loads(shortened)) is type(value)
    assert "truncated" in shortened
    assert len(shortened) < 10_000


def test_a_path_after_a_huge_list_survives():
    shortened = json.loads(cut_json(json.dumps({"edits": ["x" * 900] * 1000, "file_path": "/a.py"}), 1000))
    assert shortened["file_path"] == "/a.py"
