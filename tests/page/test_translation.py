"""The Chinese text is complete."""

import re

from cc_langfuse.page.standalone import STATIC
from cc_langfuse.reports.findings import KINDS
from cc_langfuse.shell.risks import RULES

# The text of `t("...")`, or the plural of `counted(n, "...", "...")`.
USED = re.compile(r'\bt\(\s*"([^"]+)"|"[^"\n]*\{n\}[^"\n]*",\s*"([^"\n]*\{n\}[^"\n]*)"')
ENTRY = re.compile(r'^  "?(.+?)"?:\s+"(.+)",$', re.MULTILINE)


def test_each_english_text_has_a_chinese_one_with_the_same_blanks():
    chinese = dict(ENTRY.findall((STATIC / "js/i18n/zh.js").read_text(encoding="utf-8")))
    others = (path for path in (STATIC / "js").rglob("*.js") if path.name != "zh.js")
    used = {"".join(found) for path in others for found in USED.findall(path.read_text(encoding="utf-8"))}

    assert used == set(chinese)
    for english, translated in chinese.items():
        assert sorted(re.findall(r"\{\w+\}", english)) == sorted(re.findall(r"\{\w+\}", translated))


def test_each_kind_of_finding_and_each_risk_has_a_name():
    named = re.findall(r"^  (\w+): t\(", (STATIC / "js/findings.js").read_text(encoding="utf-8"), re.MULTILINE)
    assert {*KINDS, *RULES} <= set(named)
