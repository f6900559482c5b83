"""Rewrites the strings of a JSON text."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from msgspec import DecodeError, json

Json: TypeAlias = "str | int | float | bool | list[Json] | dict[str, Json] | None"


def rewrite(json_text: str, change: Callable[[Json], Json]) -> str:
    """The same text if `change` changes nothing. What is not JSON, or is nested too deep, is taken as one string."""
    try:
        value = json.decode(json_text)
        changed = change(value)
        return json_text if changed == value else json.encode(changed).decode()
    except (DecodeError, RecursionError):
        changed = change(json_text)
        return json_text if changed == json_text else json.encode(changed).decode()
