"""The optional Claude Code hook, and its installation."""
