"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done, from 0 to 1."""


def silent(stage: str, fraction: float) -> None:
    """The progress callback of a caller that does not listen."""
