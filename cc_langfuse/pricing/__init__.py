"""Prices a model call, from the user's table or the public list."""

from cc_langfuse.pricing.price_list import PriceList

__all__ = ["PriceList"]
