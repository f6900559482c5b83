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
from cc_langfuse.redaction import cut, cut_json, mask_observation
from cc_langfuse.settings import Settings
from cc_langfuse.store.database import Store
from cc_langfuse.store.sessions import get_turn, observations_by_id

# Metadata whose strings are ids or fixed words. Any other string may be conversation text.
NOT_TEXT = frozenset(
    {"message_id", "tool_use_id", "continues", "launched_by", "stop_reason", "iteration_type", "outcome", "trigger"}
)
TYPE, LEVEL, METADATA = OBSERVATION + "type", OBSERVATION + "level", OBSERVATION + "metadata"
MODEL, USAGE, COST = OBSERVATION + "model.name", OBSERVATION + "usage_details", OBSERVATION + "cost_details"
TRACE_METADATA = "langfuse.trace.metadata."
# Langfuse estimates tokens from the text when there is no usage at all, and prices zeros as free. No model has a
# price for this key, so it does neither.
UNKNOWN_USAGE = {"unknown": 0}
_TYPES = {kind: encoded({TYPE: {"turn": "agent", "prompt": "event"}.get(kind, kind)}) for kind in get_args(Kind)}
_FAST = encoded({OBSERVATION + "model.parameters": '{"speed":"fast"}'})


class Screen:
    """Text was masked when it was stored. It is masked again if the patterns have changed since."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._redactor = settings.redactor()
        self.shows_text = not settings.metadata_only

    def label(self, text: str, session: Session) -> str:
        """A name, which is sent in metadata-only mode too."""
        return text if session.masking == self._redactor.fingerprint else self._redactor.mask(text)

    def text(self, text: str, session: Session) -> str:
        return cut(self.label(text, session), self._settings.max_chars) if self.shows_text else ""

    def apply(self, observation: Observation, session: Session) -> None:
        """Changes the observation in place."""
        if session.masking != self._redactor.fingerprint:
            mask_observation(observation, self._redactor)
        if self.shows_text:
            self._cut(observation)
        else:
            observation.input = observation.output = observation.thinking = observation.status = ""
            observation.metadata = {key: value for key, value in observation.metadata.items() if _is_bare(key, value)}

    def _cut(self, seen: Observation) -> None:
        limit = self._settings.max_chars
        if len(seen.input) > limit:
            seen.input = (cut_json if seen.kind == "tool" else cut)(seen.input, limit)
        if len(seen.output) + len(seen.thinking) + len(seen.status) > limit:
            seen.output, seen.thinking, seen.status = (cut(t, limit) for t in (seen.output, seen.thinking, seen.status))
        for key, value in seen.metadata.items():
            if key not in NOT_TEXT and isinstance(value, str):
                seen.metadata[key] = cut(value, limit)


def _is_bare(key: str, value: Any) -> bool:
    return key in NOT_TEXT or isinstance(value, int | float)


class SpanEncoder:
    """The one way from the store to the wire; `preview` takes it too."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._screen, self._send_cost = store, Screen(settings), settings.send_cost

    def encode_turn(self, session: Session, turn_id: str, observations: list[Observation]) -> dict[str, bytes]:
        """Some observations of one turn, by id. They are masked and cut in place."""
        turn = get_turn(self._store, turn_id)
        root = turn if turn is None or turn.root_id == turn.id else get_turn(self._store, turn.root_id)
        if turn is None or root is None:
            return {}
        known = {seen.id: seen for seen in observations}
        if self._screen.shows_text:
            quoted = [id for seen in observations for id in seen.calls + seen.results if id not in known]
            if quoted:
                known |= observations_by_id(self._store, quoted)
        for seen in known.values():
            self._screen.apply(seen, session)
        shared = self._trace_attributes(session, root)
        of_turn = {"agent_id": turn.agent_id, "link": turn.link, "task_id": root.labels.task_id}
        metadata = {key: value for key, value in of_turn.items() if value}
        return {seen.id: encode(self._span(seen, turn, shared, metadata, known)) for seen in observations}

    def _trace_attributes(self, session: Session, root: Turn) -> Raw:
        labels, project = root.labels, self._screen.label(session.project, session)
        metadata = {
            **labels.metadata,
            "project": project,
            "git_branch": self._screen.label(root.branch, session) if self._screen.shows_text else "",
            "cli_version": root.cli_version,
            "host": session.host,
            "task_id": labels.task_id,
        }
        tags = ["claude-code", *([f"project:{project}"] if project else []), *labels.tags]
        return encoded(
            {
                "session.id": session.id,
                "user.id": labels.user_id,
                "langfuse.trace.name": self._screen.label(root.name, session),
                "langfuse.trace.tags": list(dict.fromkeys(tags)),
                "langfuse.environment": labels.environment,
                "langfuse.release": labels.release,
                **{TRACE_METADATA + key: value or labels.metadata.get(key, "") for key, value in metadata.items()},
            }
        )

    def _span(
        self, seen: Observation, turn: Turn, shared: Raw, of_turn: dict[str, str], known: Mapping[str, Observation]
    ) -> Span:
        attributes: list[Attribute | Raw] = [shared, _TYPES[seen.kind]]
        metadata = seen.metadata | of_turn
        if seen.kind == "generation":
            attributes += self._billing(seen, metadata)
            if self._screen.shows_text:
                attributes += _json(INPUT, _chat_input(seen, known)), _json(OUTPUT, _chat_output(seen, known))
        else:
            if seen.input:
                attributes.append(Attribute(INPUT, Text(seen.input)))
            if seen.output:
                attributes.append(Attribute(OUTPUT, Text(seen.output)))
        if metadata:
            attributes.append(_json(METADATA, metadata))
        if seen.level != "DEFAULT":
            attributes.append(Attribute(LEVEL, Text(seen.level)))
        if seen.status:
            attributes.append(Attribute(STATUS_MESSAGE, Text(seen.status)))
        return Span(
            turn.trace_id,
            seen.id,
            seen.name,
            f"{seen.start_ms * 1_000_000}",
            f"{max(seen.start_ms, seen.end_ms) * 1_000_000}",
            attributes,
            turn.parent_id if seen.id == turn.id else turn.id,
            STATUS_ERROR if seen.level == "ERROR" else None,
        )

    def _billing(self, seen: Observation, metadata: dict[str, Any]) -> list[Attribute | Raw]:
        attributes: list[Attribute | Raw] = [_json(USAGE, _buckets(seen.usage) if seen.usage else UNKNOWN_USAGE)]
        if seen.model:
            attributes.append(Attribute(MODEL, Text(seen.model)))
        if seen.fast:
            attributes.append(_FAST)
        if seen.usage and seen.usage.web_searches:
            # As a usage key it would count as tokens.
            metadata["web_searches"] = seen.usage.web_searches
        if seen.cost and self._send_cost:
            cost = _buckets(seen.cost)
            if seen.cost.web_searches:
                cost["web_search"] = seen.cost.web_searches
            cost["total"] = seen.cost.total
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
