"""Takes the lessons of each stage in its share of the time, and writes the model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import torch

from ..errors import InputError
from ..training.loop import CHECKPOINT_SECONDS, ENDINGS, UPDATE_SECONDS, stopped_early
from ..training.updates import Ending, OnUpdate, ShouldStop, Summary, Update
from .cases import Case
from .lessons import Lessons
from .stages import Stage

CHECKS = 50  # in a run
GUESSING_SHARE = 0.15  # of the time at most; the network labels the scans that are left

clock = time.monotonic


@dataclass
class History:
    steps: int = 0
    seconds: float = 0.0
    training: list[tuple[int, float]] = field(default_factory=list)
    misfits: list[tuple[int, float]] = field(default_factory=list)

    def message(self, ending: Ending | None) -> str:
        return (
            f"{ENDINGS[ending] if ending else 'Unfinished'} after {self.steps:,} steps. "
            f"Dice on the labelled scans is {1 - self.misfits[-1][1]:.3f}; "
            "expect less on other scans."
        )


@dataclass
class AtlasTrainer:
    """No label is held out, so there is no best checkpoint to choose.

    Instead the rates fall to zero as the time ends, and the model is the last running average.
    """

    lessons: Lessons
    stages: Sequence[Stage]
    first_guess: Callable[[Case], None] | None
    save: Callable[[History, Ending | None], str]
    on_update: OnUpdate
    should_stop: ShouldStop
    history: History = field(default_factory=History)
    _losses: list[torch.Tensor] = field(default_factory=list)  # of the segmentation, since a check

    def run(self) -> Summary:
        history, settings = self.history, self.lessons.settings
        self._began = self._saved_at = self._updated_at = clock()
        self._check("starting")
        stopped = not (self._guess() and self._train())
        if not history.steps:
            return stopped_early()
        by_steps = 0 < settings.steps <= history.steps
        ending: Ending = "stopped" if stopped else "steps" if by_steps else "time"
        if history.misfits[-1][0] < history.steps:
            self._check("finishing")
        return Summary(
            model=self.save(history, ending),
            ending=ending,
            steps=history.steps,
            seconds=history.seconds,
            initial_loss=history.misfits[0][1],
            best_loss=history.misfits[-1][1],
            message=history.message(ending),
        )

    def _guess(self) -> bool:
        """False if the user stops it, as for `_train`."""
        unlabelled = self.lessons.unlabelled
        for number, index in enumerate(self.lessons.random.permutation(len(unlabelled)), 1):
            if (
                self.first_guess is None
                or self._done() > GUESSING_SHARE
                or self._time_share() > 0.5
            ):
                break
            if self.should_stop():
                return False
            self._report(f"labelling scan {number} of {len(unlabelled)}")
            self.first_guess(unlabelled[index])
        return True

    def _train(self) -> bool:
        start = 0.0 if self.lessons.settings.steps else min(self._done(), 0.5)
        length = (1 - start) / len(self.stages)
        for number, stage in enumerate(self.stages):
            self.lessons.begin(stage)
            for step, lesson in enumerate(cycle(stage.lessons)):
                done = (self._done() - start) / length - number
                if step and (done > 1 - 1e-9 or self._time_share() > 1):
                    break
                if self.should_stop():
                    return False
                loss = self.lessons.take(lesson, stage, min(max(done, 0.0), 0.99))
                self.history.steps += 1
                if lesson.trains_segmentation:
                    self._losses.append(loss)
                self._look_up(stage.name)
        return True

    def _look_up(self, activity: str) -> None:
        due = self._done() * CHECKS >= self._checks_done + 1
        if due and self.history.steps >= self.history.misfits[-1][0] + 20:
            self._check(activity)
            if clock() - self._saved_at > CHECKPOINT_SECONDS:
                self.save(self.history, None)
                self._saved_at = clock()
        elif clock() - self._updated_at > UPDATE_SECONDS:
            self._report(activity)

    def _check(self, activity: str) -> None:
        history, lessons = self.history, self.lessons
        for learner in (lessons.segmentation, lessons.registration):
            if not all(weights.isfinite().all() for weights in learner.averaged.parameters()):
                raise InputError(f"training diverged by step {history.steps}; try another seed")
        history.misfits.append((history.steps, lessons.misfit()))
        history.seconds = clock() - self._began
        if (loss := self._training_loss()) is not None:
            history.training.append((history.steps, loss))
        self._report(activity, history.misfits[-1][1])
        self._losses, self._checks_done = [], int(self._done() * CHECKS)

    def _done(self) -> float:
        """By the steps if they are given, so that the clock cannot change such a run's result."""
        steps = self.lessons.settings.steps
        return self.history.steps / steps if steps else self._time_share()

    def _time_share(self) -> float:
        return (clock() - self._began) / (60 * self.lessons.settings.minutes)

    def _training_loss(self) -> float | None:
        return float(torch.stack(self._losses).mean()) if self._losses else None

    def _report(self, activity: str, misfit: float | None = None) -> None:
        self._updated_at, done = clock(), min(max(self._done(), self._time_share()), 1.0)
        remaining_seconds = (clock() - self._began) * (1 - done) / done if done else None
        message = f"{activity}, step {self.history.steps:,}"
        if remaining_seconds is not None:
            message += f", {math.ceil(remaining_seconds / 60):,} min left"
        self.on_update(
            Update(
                stage="training",
                fraction=done,
                remaining_seconds=remaining_seconds,
                step=self.history.steps,
                training_loss=self._training_loss(),
                validation_loss=misfit,
                message=message,
            )
        )
