"""Chooses the rates for a call."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from cc_langfuse import __version__
from cc_langfuse.model import Cost, Usage
from cc_langfuse.pricing.rates import Tiers
from cc_langfuse.pricing.table import PriceTable

# Listed prices change by the day, or with off-peak hours that begin on a quarter of an hour.
_PERIOD_MS = 15 * 60 * 1000
_LAST_PERIOD = 253_370_764_800_000 // _PERIOD_MS


class PriceList:
    """The user's table, then the public list. A missing table is an error only if it is `required`."""

    def __init__(self, table_path: Path, required: bool = False) -> None:
        self._table = PriceTable(table_path, required)
        self._tiers = lru_cache(maxsize=1024)(self._look_up)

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
        for start, rates in self._tiers(model, fast, at_ms // _PERIOD_MS):
            if start < 0 or (not pooled and usage.context > start):
                return rates.cost(usage)
        return None

    def _look_up(self, model: str, fast: bool, period: int) -> Tiers:
        written = model.strip().lower()
        plain = re.sub(r"\[\w+\]$", "", written)
        undated = re.sub(r"-\d{8}$|@\w+$", "", plain)
        if own := self._table.rates([written, plain, undated], fast):
            return ((-1, own),)
        if not plain or plain == "<synthetic>":
            return ()
        from cc_langfuse.pricing import public_list

        return public_list.tiers(plain, fast, min(max(period, 0), _LAST_PERIOD) * _PERIOD_MS)
