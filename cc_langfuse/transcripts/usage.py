"""Token counts in Claude Code's two spellings, as buckets that do not overlap."""

from __future__ import annotations

from cc_langfuse.model import Usage
from cc_langfuse.transcripts.rows import Iteration
from cc_langfuse.transcripts.wire import ApiUsage, CacheCreation, ModelTotal

_NO_SPLIT = CacheCreation()


def call_usage(usage: ApiUsage | None) -> Usage | None:
    """None for all zeros, which is how missing usage is written. A fork zeroes a copy but leaves its split."""
    if usage is None:
        return None
    written = usage.cache_creation_input_tokens or 0
    read, fresh, output = usage.cache_read_input_tokens or 0, usage.input_tokens or 0, usage.output_tokens or 0
    if not (output or fresh or read or written):
        return None
    split = usage.cache_creation or _NO_SPLIT
    short, long = split.ephemeral_5m_input_tokens or 0, split.ephemeral_1h_input_tokens or 0
    searches = (usage.server_tool_use and usage.server_tool_use.web_search_requests) or 0
    return Usage(fresh, output, read, short, long, max(0, written - short - long), searches)


def total_usage(total: ModelTotal) -> Usage:
    short, long = total.cacheCreationEphemeral5mInputTokens or 0, total.cacheCreationEphemeral1hInputTokens or 0
    other = max(0, (total.cacheCreationInputTokens or 0) - short - long)
    fresh, output, read = total.inputTokens or 0, total.outputTokens or 0, total.cacheReadInputTokens or 0
    return Usage(fresh, output, read, short, long, other, total.webSearchRequests or 0)


def other_calls(usage: ApiUsage, model: str) -> tuple[Iteration, ...]:
    """The iterations that the response's own usage leaves out: another model's, and a compaction's."""
    return tuple(
        Iteration(index, step.type or "", step.model or model, tokens)
        for index, step in enumerate(usage.iterations or ())
        if (tokens := call_usage(step)) and not _is_counted(step, model)
    )


def _is_counted(step: ApiUsage, model: str) -> bool:
    if step.type == "fallback_message":
        return True
    return step.type in (None, "message") and (step.model or model) == model
