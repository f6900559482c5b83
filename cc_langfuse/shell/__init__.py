"""Understands shell commands: what they run, and what is risky in that."""

from cc_langfuse.shell.naming import command_names, leading_commands
from cc_langfuse.shell.parsing import Command, parse

__all__ = ["Command", "command_names", "leading_commands", "parse"]
