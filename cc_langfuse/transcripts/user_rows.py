"""Tells apart the many things that Claude Code writes as a `user` row. Few of them are prompts."""

from __future__ import annotations

import re
from typing import Literal

import msgspec

from cc_langfuse.model import stable_id
from cc_langfuse.redaction import Redactor
from cc_langfuse.transcripts.content import call_usage, plain_text, safe_text, tagged
from cc_langfuse.transcripts.rows import Context, Interrupt, Prompt, QueueChanged, Row, Started, ToolResult
from cc_langfuse.transcripts.wire import NOTHING, Attachment, Block, Line, Origin, StartedIds, StartedWork

INTERRUPTED = "[Request interrupted by user"
SUMMARY = "This session is being continued from a previous conversation"
WARMUP = "Warmup"
STDOUT = "<local-command-stdout>"
COMMAND_OUTPUTS = ("<local-command-", "<bash-stdout>", "<bash-stderr>")
# Older versions have no `toolDenialKind`.
REFUSALS = ("The user doesn't want to", "Permission to use ", "Claude requested permissions", "Permission for this")

_decode_started = msgspec.json.Decoder(StartedWork).decode
_decode_content = msgspec.json.Decoder(str | list[Block] | None).decode
_decode_ids = msgspec.json.Decoder(StartedIds | str | list[msgspec.Raw] | None).decode
_PREAMBLE = re.compile(r"\s*<(system-reminder|ide_opened_file|ide_selection|ide_diagnostics)>.*?</\1>\s*", re.DOTALL)


def user_rows(line: Line, content: str | list[Block] | None, uuid: str, at_ms: int, redactor: Redactor) -> list[Row]:
    if not isinstance(content, list) or not (results := [block for block in content if block.type == "tool_result"]):
        return _spoken(line, plain_text(content), uuid, at_ms, redactor)
    rows: list[Row] = [_result(line, block, uuid, at_ms, redactor) for block in results]
    if len(results) < len(content):
        text = plain_text([block for block in content if block.type != "tool_result"])
        rows.append(
            Interrupt(uuid, at_ms) if text.startswith(INTERRUPTED) else Context(uuid, at_ms, safe_text(text, redactor))
        )
    return rows


def queued_prompt(attachment: Attachment, uuid: str, at_ms: int, redactor: Redactor) -> Prompt:
    text = safe_text(plain_text(attachment.prompt), redactor)
    sender = _sender(attachment.origin)
    if attachment.commandMode == "task-notification" or text.startswith("<task-notification>"):
        sender = "task-notification"
    prompt = Prompt(uuid, at_ms, text) if sender in (None, "human") else _notice(text, sender, uuid, at_ms, False)
    prompt.queued = True
    return prompt


def queue_change(line: Line, at_ms: int, redactor: Redactor) -> QueueChanged:
    text, prompt = _own_text(line), None
    # Notices are tags or JSON, and commands and shell escapes are not for the model.
    if line.operation == "enqueue" and text and not text.startswith(("<", '{"task_id"', "!", "/")):
        text = safe_text(text, redactor)
        prompt = Prompt(f"queued {at_ms} {stable_id(text)}", at_ms, text, queued=True)
    return QueueChanged("", 0, line.operation or "", prompt)


def command_output(line: Line, uuid: str, at_ms: int, redactor: Redactor) -> list[Row]:
    text = _own_text(line)
    return [Context(uuid, at_ms, safe_text(text, redactor), "command output")] if text.startswith(STDOUT) else []


def _own_text(line: Line) -> str:
    try:
        return plain_text(_decode_content(line.content))
    except (ValueError, RecursionError):
        return ""


def _spoken(line: Line, written: str, uuid: str, at_ms: int, redactor: Redactor) -> list[Row]:
    text = safe_text(written, redactor)
    if line.isCompactSummary or (written.startswith(SUMMARY) and not line.promptSource):
        return [Context(uuid, at_ms, text, "summary")]
    sender = _sender(line.origin)
    if sender not in (None, "human"):
        return [_notice(text, sender, uuid, at_ms, bool(line.turnOrigin))]
    if line.isMeta or line.isSynthetic:
        return [Context(uuid, at_ms, text)]
    typed_from = 0
    while preamble := _PREAMBLE.match(text, typed_from):
        typed_from = preamble.end()
    rows: list[Row] = [Context(uuid, at_ms, text[:typed_from])] if typed_from else []
    if line.promptSource in ("typed", "queued"):
        rows.append(Prompt(uuid, at_ms, text[typed_from:]))
    elif typed_from < len(text):
        rows.append(_by_its_opening(text[typed_from:], line, uuid, at_ms))
    return rows


def _by_its_opening(text: str, line: Line, uuid: str, at_ms: int) -> Row:
    starts_turn = bool(line.turnOrigin)
    if text.startswith(INTERRUPTED):
        return Interrupt(uuid, at_ms)
    if text.startswith(COMMAND_OUTPUTS):
        return Context(uuid, at_ms, text, "" if starts_turn else "command output")
    if text.startswith(("<command-name>", "<command-message>")):
        typed = f"/{tagged(text, 'command-name').lstrip('/')} {tagged(text, 'command-args')}".strip()
        return Prompt(uuid, at_ms, typed, certain=starts_turn)
    if text.startswith("<bash-input>"):
        return Prompt(uuid, at_ms, "!" + tagged(text, "bash-input"), certain=starts_turn)
    if text.startswith(("<task-notification>", "<bash-notification>", "<agent-notification>", "<ci-monitor-event>")):
        return _notice(text, "task-notification", uuid, at_ms, starts_turn)
    if "<teammate-message" in text[:200] and not (starts_turn or line.promptSource):
        return _notice(text, "teammate", uuid, at_ms, False)
    return Prompt(uuid, at_ms, text, helper_type=WARMUP if text == WARMUP else "")


def _notice(text: str, sender: str | None, uuid: str, at_ms: int, certain: bool) -> Prompt:
    if sender != "task-notification":
        return Prompt(uuid, at_ms, text, "agent", certain)
    return Prompt(
        uuid, at_ms, text, "task", certain, task_id=tagged(text, "task-id"), tool_use_id=tagged(text, "tool-use-id")
    )


def _sender(origin: Origin | str | None) -> str | None:
    return origin.kind if isinstance(origin, Origin) else origin


def _result(line: Line, block: Block, uuid: str, at_ms: int, redactor: Redactor) -> ToolResult:
    text, started = plain_text(block.content), None
    outcome = _started_work(line.tool_use_result if line.toolUseResult is NOTHING else line.toolUseResult)
    if outcome is not None:
        agent_id = outcome.agentId or outcome.resumedAgentId or ""
        task_id = outcome.taskId or outcome.backgroundTaskId or agent_id
        finished = outcome.status in ("completed", "forked") or outcome.usage is not None
        started = Started(agent_id, outcome.runId or "", task_id, not finished, call_usage(outcome.usage))
        if agent_id and finished and outcome.content:
            # The result's own text wraps the agent's report in boilerplate.
            text = plain_text(outcome.content)
    if line.toolCallEnded == "end_unknown":
        # Written by a later resume, with that resume's time.
        at_ms = 0
    how = _failure(line, text) if block.is_error else "ok"
    return ToolResult(uuid, at_ms, block.tool_use_id or "", safe_text(text, redactor), how, started)


def _started_work(raw: msgspec.Raw) -> StartedWork | None:
    """Only for a result that started something: the others hold whole files."""
    if raw is NOTHING:
        return None
    try:
        ids = _decode_ids(raw)
        if isinstance(ids, StartedIds) and (ids.agentId or ids.backgroundTaskId or ids.runId or ids.resumedAgentId):
            return _decode_started(raw)
    except (ValueError, RecursionError):
        pass
    return None


def _failure(line: Line, text: str) -> Literal["failed", "denied", "interrupted"]:
    stopped = line.toolDenialKind == "interrupted" or line.toolCallEnded == "stopped_during_run"
    if stopped or text.startswith(INTERRUPTED):
        return "interrupted"
    return "denied" if line.toolDenialKind or text.startswith(REFUSALS) else "failed"
