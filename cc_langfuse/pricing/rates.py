"""What one model costs at one time."""

from __future__ import annotations

from msgspec import Struct

from cc_langfuse.model import NEVER, Cost, Usage

# Anthropic's cache rates, as multiples of a model's input rate, and its price for one web search.
CLAUDE_READ, CLAUDE_WRITE_5M, CLAUDE_WRITE_1H = 0.1, 1.25, 2.0
CLAUDE_SEARCH = 0.01


class Rates(Struct, frozen=True):
    """USD per million tokens, and per web search."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float
    web_search: float

    def cost(self, usage: Usage) -> Cost:
        return Cost(
            usage.input * self.input / 1e6,
            usage.output * self.output / 1e6,
            usage.cache_read * self.cache_read / 1e6,
            usage.cache_write_5m * self.cache_write_5m / 1e6,
            usage.cache_write_1h * self.cache_write_1h / 1e6,
            usage.cache_write_other * self.cache_write_5m / 1e6,
            usage.web_searches * self.web_search,
        )


# Each with the size of context above which it applies to the whole call, largest first. The last applies always.
Tiers = tuple[tuple[int, Rates], ...]


class Listing(Struct, frozen=True):
    """A model's tiers, and the stretch of time through which they hold. No tiers means no price."""

    tiers: Tiers = ()
    start_ms: int = -NEVER
    end_ms: int = NEVER
