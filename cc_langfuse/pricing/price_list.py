"""Chooses the rates for a call."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from functools import cached_property, lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from cc_langfuse import __version__
from cc_langfuse.model import Cost, Usage
from cc_langfuse.pricing.rates import Listing
from cc_langfuse.pricing.table import PriceTable

LookUp = Callable[[str, bool, int], Listing]
"""Gives what the public list says of a model, in fast mode or not, at a time."""

_MOST_MODELS = 1024
_LISTINGS_PER_MODEL = 8


def public_listing(model: str, fast: bool, at_ms: int) -> Listing:
    from cc_langfuse.pricing.public_list import listing

    return listing(model, fast, at_ms)


class PriceList:
    """The user's table, then the public list. A missing table is an error only if it is `required`."""

    def __init__(self, table_path: Path, required: bool = False, public: LookUp = public_listing) -> None:
        self._table, self._public = PriceTable(table_path, required), public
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
        return self._public(plain, fast, at_ms) if plain and plain != "<synthetic>" else Listing()
