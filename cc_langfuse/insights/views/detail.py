"""All that is known of an observation, in sections for a person to read."""

from __future__ import annotations

import re
from typing import Literal

import msgspec
from msgspec import Struct

from cc_langfuse.insights.tools import EDIT_TOOLS
from cc_langfuse.insights.views.edits import DIFFED, arguments_of, diff_of
from cc_langfuse.model import CONTEXT_COMPACTED, Observation

Role = Literal["prompt", "answer", "thinking", "text", "argument", "diff", "output", "summary", "input"]
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SHOWN_METADATA = ("stop_reason", "skill", "attempt", "trigger", "pre_tokens", "post_tokens", "waited_ms")


class Section(Struct, omit_defaults=True, gc=False):
    role: Role
    text: str
    # Whether there is more than `text`.
    cut: bool = False
    # An argument's name.
    name: str = ""


class Detail(Struct, omit_defaults=True):
    id: str
    sections: list[Section]
    status: str = ""
    # The model, its tokens and some of the metadata.
    facts: dict[str, str | int] = {}


def detail_of(found: Observation, limit: int = 0) -> Detail:
    """With a limit, each section has at most that many characters."""
    sections = [section for section in _sections(found) if section.text]
    for section in sections:
        if 0 < limit < len(section.text):
            section.text, section.cut = section.text[:limit], True
    facts = {name: found.metadata[name] for name in _SHOWN_METADATA if name in found.metadata}
    if found.model:
        facts["model"] = found.model
    if usage := found.usage:
        facts |= {name: getattr(usage, name) for name in ("input", "cache_read", "cache_write", "output")}
    return Detail(found.id, sections, "" if found.status[:40] in found.output else found.status, facts)


def _sections(found: Observation) -> list[Section]:
    if found.kind == "tool":
        return [*_tool_input(found), Section("output", _TERMINAL_COLOUR.sub("", found.output))]
    if found.kind == "generation":
        text = found.output or found.subject
        return [Section("thinking", found.thinking), Section("text", text), Section("input", found.input)]
    if found.kind == "event":
        return [
            Section("text", found.input),
            Section("summary" if found.name == CONTEXT_COMPACTED else "text", found.output),
        ]
    return [Section("prompt", found.input or found.subject), Section("answer", found.output)]


def _tool_input(call: Observation) -> list[Section]:
    arguments = arguments_of(call)
    diff = "\n".join(diff_of(arguments)) if call.tool in EDIT_TOOLS else ""
    named = [
        Section("argument", value if isinstance(value, str) else _as_json(value), name=name)
        for name, value in arguments.items()
        if not (diff and name in DIFFED)
    ]
    return [*named, Section("diff", diff)]


def _as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
