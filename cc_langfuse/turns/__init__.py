"""Rows to observations. No files, SQL or clock: what is needed of them is passed in."""
