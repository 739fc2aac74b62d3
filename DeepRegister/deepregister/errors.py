"""Errors that are the user's to fix."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and, where it can, the remedy."""
