"""Moves transcripts into the store, one transaction at a time."""
