"""Finds what deserves a look in a session, with its evidence. docs/findings.md has the rules."""
