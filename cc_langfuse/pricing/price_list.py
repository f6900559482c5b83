"""Chooses the rates for a call: from the user's own table, or else from the public list."""

from __future__ import annotations

import re
import tomllib
from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cc_langfuse import __version__
from cc_langfuse.errors import UserError
from cc_langfuse.model import Cost, Usage
from cc_langfuse.pricing.rates import CLAUDE_READ, CLAUDE_SEARCH, CLAUDE_WRITE_1H, CLAUDE_WRITE_5M, Listing, Rates

_Price = Annotated[float, Meta(ge=0, le=1e6)]
_EXAMPLE = (
    'Write each model as a section, such as ["my-model"], with input = 3 and output = 15 (USD per million tokens).'
)
_MOST_MODELS = 1024
_LISTINGS_PER_MODEL = 8


class _Entry(Struct, forbid_unknown_fields=True):
    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write_5m: _Price | None = None
    cache_write_1h: _Price | None = None
    web_search: _Price | None = None
    fast_multiplier: _Price = 1.0

    def rates(self, claude: bool, fast: bool) -> Rates:
        """Omitted rates follow Anthropic's for Claude. Elsewhere no discount is assumed, and no surcharge."""
        read = _given(self.cache_read, self.input * (CLAUDE_READ if claude else 1))
        write_5m = _given(self.cache_write_5m, self.input * (CLAUDE_WRITE_5M if claude else 1))
        write_1h = _given(self.cache_write_1h, self.input * CLAUDE_WRITE_1H if claude else write_5m)
        search = _given(self.web_search, CLAUDE_SEARCH if claude and self.input else 0)
        factor = self.fast_multiplier if fast else 1
        return Rates(
            self.input * factor, self.output * factor, read * factor, write_5m * factor, write_1h * factor, search
        )


def _given(price: float | None, otherwise: float) -> float:
    return otherwise if price is None else price


class PriceTable:
    def __init__(self, path: Path, required: bool) -> None:
        self._path = path
        self.entries: dict[str, _Entry] = {}
        for name, fields in self._sections("", self._read(required)):
            if name.lower() in self.entries:
                raise self._error(f'lists "{name}" twice (case is ignored). Remove one.')
            self.entries[name.lower()] = self._entry(name, fields)

    def rates(self, names: list[str], fast: bool) -> Rates | None:
        """For the first of a model's names that is listed; else for the longest pattern that fits one."""
        listed = [name for name in names if name in self.entries] or [
            pattern
            for pattern in sorted(self.entries, key=len, reverse=True)
            # Brackets are part of model names, as in [1m].
            if any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)
        ]
        return self.entries[listed[0]].rates("claude" in names[0], fast) if listed else None

    def _read(self, required: bool) -> dict[str, object]:
        try:
            return tomllib.loads(self._path.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            if required:
                raise self._error("does not exist. Create it, or unset CC_LANGFUSE_PRICES.") from None
            return {}
        except OSError as error:
            raise self._error(f"cannot be read: {error.strerror}. Fix that, or change CC_LANGFUSE_PRICES.") from None
        except UnicodeDecodeError:
            raise self._error("is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise self._error(f"is not valid TOML: {error}. {_EXAMPLE}") from None

    def _sections(self, name: str, section: dict[str, object]) -> Iterator[tuple[str, dict[str, object]]]:
        """TOML reads [glm-4.6] as a section `6` inside `glm-4`, so nested names are joined again."""
        fields = {key: value for key, value in section.items() if not isinstance(value, dict)}
        if fields and not name:
            raise self._error(f'has "{next(iter(fields))}" outside any model\'s section. {_EXAMPLE}')
        if name and (fields or not section):
            yield name, fields
        for key, value in section.items():
            if isinstance(value, dict):
                yield from self._sections(f"{name}.{key}" if name else key, value)

    def _entry(self, name: str, fields: dict[str, object]) -> _Entry:
        try:
            return msgspec.convert(fields, _Entry, strict=False)
        except msgspec.ValidationError as error:
            keys = ", ".join(_Entry.__struct_fields__)
            raise self._error(
                f'has a mistake under "{name}": {str(error).replace("$.", "")}. '
                f"The keys are {keys}; the first two are needed, and each is a number of 0 or more, such as 0.25."
            ) from None

    def _error(self, problem: str) -> UserError:
        return UserError(f"The price table {self._path} {problem}")


class PriceList:
    """The user's table, then the public list. A missing table is an error only if it is `required`."""

    def __init__(self, table_path: Path, required: bool = False) -> None:
        self._table = PriceTable(table_path, required)
        self._known: Callable[[str, bool], deque[Listing]] = lru_cache(maxsize=_MOST_MODELS)(
            lambda model, fast: deque(maxlen=_LISTINGS_PER_MODEL)
        )

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a price may have. It is read at every start, so the library is not imported for it."""
        library = find_spec("genai_prices")
        assert library
        assert library.origin
        releases = sorted(path.name for path in Path(library.origin).parent.parent.glob("genai_prices-*"))
        return sha256(repr((__version__, releases, self._table.entries)).encode()).hexdigest()[:16]

    def cost(self, model: str, usage: Usage, fast: bool, at_ms: int, *, pooled: bool = False) -> Cost | None:
        """None if the model has no price. `pooled` usage is that of several calls, so its size sets no tier."""
        for start, rates in self._listing(model, fast, at_ms).tiers:
            if start < 0 or (not pooled and usage.context > start):
                return rates.cost(usage)
        return None

    def _listing(self, model: str, fast: bool, at_ms: int) -> Listing:
        known = self._known(model, fast)
        for listing in known:
            if listing.start_ms <= at_ms < listing.end_ms:
                return listing
        known.appendleft(self._look_up(model, fast, at_ms))
        return known[0]

    def _look_up(self, model: str, fast: bool, at_ms: int) -> Listing:
        written = model.strip().lower()
        plain = re.sub(r"\[\w+\]$", "", written)
        undated = re.sub(r"-\d{8}$|@\w+$", "", plain)
        if own := self._table.rates([written, plain, undated], fast):
            return Listing(((-1, own),))
        if not plain or plain == "<synthetic>":
            return Listing()
        from cc_langfuse.pricing.public_list import listing

        return listing(plain, fast, at_ms)
