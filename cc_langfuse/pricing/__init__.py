"""Prices a model call, from the user's table or the public list."""

from cc_langfuse.pricing.price_list import LookUp, PriceList, public_listing

__all__ = ["LookUp", "PriceList", "public_listing"]
