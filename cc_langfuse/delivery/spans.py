"""Observations to spans, with the attributes and the chat shape that Langfuse reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, get_args

from msgspec import Raw

from cc_langfuse.delivery.otlp import (
    INPUT,
    OBSERVATION,
    OUTPUT,
    STATUS_ERROR,
    STATUS_MESSAGE,
    Attribute,
    Span,
    Text,
    encode,
    encoded,
)
from cc_langfuse.model import Cost, Kind, Observation, Session, Turn, Usage
from cc_langfuse.policy import OutgoingText, Rules
from cc_langfuse.redaction import Redactor
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import get_turn, observations_by_id

TYPE, LEVEL, METADATA = OBSERVATION + "type", OBSERVATION + "level", OBSERVATION + "metadata"
MODEL, USAGE, COST = OBSERVATION + "model.name", OBSERVATION + "usage_details", OBSERVATION + "cost_details"
TRACE_METADATA = "langfuse.trace.metadata."
# Langfuse estimates tokens from the text when there is no usage at all, and prices zeros as free. No model has a
# price for this key, so it does neither.
UNKNOWN_USAGE = {"unknown": 0}
_TYPES = {kind: encoded({TYPE: {"turn": "agent", "prompt": "event"}.get(kind, kind)}) for kind in get_args(Kind)}
_FAST = encoded({OBSERVATION + "model.parameters": '{"speed":"fast"}'})


class SpanEncoder:
    """The one way from the store to the wire; `preview` takes it too."""

    def __init__(self, store: Store, rules: Rules, redactor: Redactor) -> None:
        self._store, self._text, self._send_cost = store, OutgoingText(rules, redactor), rules.send_cost

    def encode_turn(self, session: Session, turn_id: str, observations: list[Observation]) -> dict[str, bytes]:
        """Some observations of one turn, by id. They are masked and cut in place."""
        turn = get_turn(self._store, turn_id)
        root = turn if turn is None or turn.root_id == turn.id else get_turn(self._store, turn.root_id)
        if turn is None or root is None:
            return {}
        known = {o.id: o for o in observations}
        if self._text.is_shown:
            quoted = [id for o in observations for id in o.calls + o.results if id not in known]
            if quoted:
                known |= observations_by_id(self._store, quoted)
        for o in known.values():
            self._text.prepare(o, session)
        shared = self._trace_attributes(session, root)
        of_turn = {"agent_id": turn.agent_id, "link": turn.link, "task_id": root.labels.task_id}
        metadata = {key: value for key, value in of_turn.items() if value}
        return {o.id: encode(self._span(o, turn, shared, metadata, known)) for o in observations}

    def _trace_attributes(self, session: Session, root: Turn) -> Raw:
        labels, project = root.labels, self._text.masking.name(root.labels.project or session.project, session)
        metadata = {
            **labels.metadata,
            "project": project,
            "git_branch": self._text.masking.name(root.branch, session) if self._text.is_shown else "",
            "cli_version": root.cli_version,
            "host": session.host,
            "task_id": labels.task_id,
        }
        tags = ["claude-code", *([f"project:{project}"] if project else []), *labels.tags]
        return encoded(
            {
                "session.id": session.id,
                "user.id": labels.user_id,
                "langfuse.trace.name": self._text.masking.name(root.name, session),
                "langfuse.trace.tags": list(dict.fromkeys(tags)),
                "langfuse.environment": labels.environment,
                "langfuse.release": labels.release,
                **{TRACE_METADATA + key: value or labels.metadata.get(key, "") for key, value in metadata.items()},
            }
        )

    def _span(
        self, o: Observation, turn: Turn, shared: Raw, of_turn: dict[str, str], known: Mapping[str, Observation]
    ) -> Span:
        attributes: list[Attribute | Raw] = [shared, _TYPES[o.kind]]
        metadata = o.metadata | of_turn
        if o.kind == "generation":
            attributes += self._billing(o, metadata)
            if self._text.is_shown:
                attributes += _json(INPUT, _chat_input(o, known)), _json(OUTPUT, _chat_output(o, known))
        else:
            if o.input:
                attributes.append(Attribute(INPUT, Text(o.input)))
            if o.output:
                attributes.append(Attribute(OUTPUT, Text(o.output)))
        if metadata:
            attributes.append(_json(METADATA, metadata))
        if o.level != "DEFAULT":
            attributes.append(Attribute(LEVEL, Text(o.level)))
        if o.status:
            attributes.append(Attribute(STATUS_MESSAGE, Text(o.status)))
        return Span(
            turn.trace_id,
            o.id,
            o.name,
            f"{o.start_ms * 1_000_000}",
            f"{max(o.start_ms, o.end_ms) * 1_000_000}",
            attributes,
            turn.parent_id if o.id == turn.id else turn.id,
            STATUS_ERROR if o.level == "ERROR" else None,
        )

    def _billing(self, o: Observation, metadata: dict[str, Any]) -> list[Attribute | Raw]:
        attributes: list[Attribute | Raw] = [_json(USAGE, _buckets(o.usage) if o.usage else UNKNOWN_USAGE)]
        if o.model:
            attributes.append(Attribute(MODEL, Text(o.model)))
        if o.fast:
            attributes.append(_FAST)
        if o.usage and o.usage.web_searches:
            # As a usage key it would count as tokens.
            metadata["web_searches"] = o.usage.web_searches
        if o.cost and self._send_cost:
            cost = _buckets(o.cost)
            if o.cost.web_searches:
                cost["web_search"] = o.cost.web_searches
            cost["total"] = o.cost.total
            attributes.append(_json(COST, cost))
        return attributes


def _json(key: str, value: object) -> Attribute:
    return Attribute(key, Text(encode(value).decode()))


def _buckets(amounts: Usage | Cost) -> dict[str, float]:
    """Under the names in Langfuse's price list. Every key is charged, so none may overlap another."""
    buckets = {"input": amounts.input, "output": amounts.output}
    if amounts.cache_read:
        buckets["input_cache_read"] = amounts.cache_read
    if amounts.cache_write_5m:
        buckets["input_cache_creation_5m"] = amounts.cache_write_5m
    if amounts.cache_write_1h:
        buckets["input_cache_creation_1h"] = amounts.cache_write_1h
    if amounts.cache_write_other:
        buckets["input_cache_creation"] = amounts.cache_write_other
    return buckets


def _chat_input(generation: Observation, known: Mapping[str, Observation]) -> list[dict[str, str]]:
    """What is new since the call before."""
    messages = [
        {"role": "tool", "tool_call_id": tool.metadata.get("tool_use_id", id), "content": tool.output}
        for id in generation.results
        if (tool := known.get(id))
    ]
    if generation.input:
        messages.append({"role": "user", "content": generation.input})
    return messages


def _chat_output(generation: Observation, known: Mapping[str, Observation]) -> dict[str, object]:
    message: dict[str, object] = {"role": "assistant", "content": generation.output}
    if generation.thinking:
        message["thinking"] = [{"type": "thinking", "content": generation.thinking}]
    if generation.calls:
        message["tool_calls"] = [
            {
                "id": tool.metadata.get("tool_use_id", id),
                "type": "function",
                "function": {"name": tool.tool, "arguments": tool.input},
            }
            for id in generation.calls
            if (tool := known.get(id))
        ]
    return message
