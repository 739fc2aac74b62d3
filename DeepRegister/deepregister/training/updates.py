"""What training tells its caller. Both types are plain dictionaries, ready for JSON."""

from collections.abc import Callable
from typing import Literal, TypedDict

Ending = Literal["time", "steps", "converged", "stopped"]


class Update(TypedDict):
    """Sent a few times a second, and after every validation.

    A resumed run first repeats its earlier validations, so that a plot starts from step 0.
    """

    stage: Literal["reading", "training"]
    fraction: float  # of this run, from 0 to 1
    remaining_seconds: float | None  # at most; known from the first steps on
    step: int
    training_loss: float | None  # the mean of the latest steps
    validation_loss: float | None  # only where the update follows a validation
    message: str  # one line for a status bar


class Summary(TypedDict):
    """How a run ended. The losses are on the validation pairs."""

    model: str | None  # the file; None if the run was stopped before its first step
    ending: Ending
    steps: int  # with those of earlier runs
    seconds: float  # likewise
    initial_loss: float | None
    best_loss: float | None
    message: str


def reading(fraction: float, message: str) -> Update:
    return Update(
        stage="reading",
        fraction=fraction,
        remaining_seconds=None,
        step=0,
        training_loss=None,
        validation_loss=None,
        message=message,
    )


OnUpdate = Callable[[Update], None]
ShouldStop = Callable[[], bool]
