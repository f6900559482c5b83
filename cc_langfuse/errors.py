"""Failures that a user can act on."""


class UserError(Exception):
    """Shown without a traceback. The message names the cause and the fix."""
