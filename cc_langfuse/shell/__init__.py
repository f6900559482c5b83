"""Understands shell commands: what they run, what is risky in that, and whether their output reports an error."""
