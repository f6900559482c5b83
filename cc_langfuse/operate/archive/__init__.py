"""Moves sessions into and out of the store."""

from cc_langfuse.operate.archive.forgetting import forget
from cc_langfuse.operate.archive.merging import merge
from cc_langfuse.operate.archive.pruning import apply_retention, prune

__all__ = ["apply_retention", "forget", "merge", "prune"]
