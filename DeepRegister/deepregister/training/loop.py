"""The training loop. It knows nothing of images: a `Task` supplies the losses."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from ..errors import InputError
from ..networks.archive import Archive
from .schedule import EPOCH_STEPS
from .state import TrainingState
from .updates import Ending, OnUpdate, ShouldStop, Summary, Update

UPDATE_SECONDS = 0.25
CHECKPOINT_SECONDS = 30.0
ENDINGS: dict[Ending, str] = {
    "time": "The time is up",
    "steps": "The step limit is reached",
    "converged": "The validation loss no longer falls",
    "stopped": "Stopped",
}


@dataclass(frozen=True)
class Achievement:
    """What stands behind the weights of a model, for its card."""

    steps: int
    seconds: float
    initial_loss: float
    loss: float


class Task(Protocol):
    def training_loss(self, network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        """The loss of one batch. All chance must come from `random`, so that resuming is exact."""

    def validation_loss(self, network: nn.Module) -> float:
        """Lower is better."""

    def write_model(self, network: nn.Module, achievement: Achievement, path: Path) -> None: ...


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


@dataclass
class Trainer:
    """One run. The best model so far and a checkpoint are on disk from the first half minute."""

    task: Task
    state: TrainingState
    output: Path
    recipe: dict[str, Any]  # stored in the checkpoint, to set the task up again
    seed: int
    max_seconds: float
    max_steps: int
    on_update: OnUpdate
    should_stop: ShouldStop
    _latest_losses: list[torch.Tensor] = field(default_factory=list)

    def run(self) -> Summary:
        state = self.state
        self._began = self._saved_at = updated_at = time.monotonic()
        self._first_step, self._earlier_seconds = state.step, state.seconds
        self._closing_seconds = 0.0
        if not state.schedule.losses:
            state.record(None, self._validate())
        for epoch, loss in enumerate(state.schedule.losses):
            self._report(epoch * EPOCH_STEPS, state.training_losses[epoch], loss)
        while not (ending := self._ending()):
            random = np.random.default_rng([self.seed, state.step])
            batch_loss = self.task.training_loss(state.network, random)
            state.descend(batch_loss)
            self._latest_losses = [*self._latest_losses[1 - EPOCH_STEPS :], batch_loss.detach()]
            if state.step % EPOCH_STEPS == 0:
                state.record(self._training_loss(), self._validate())
                self._report(state.step, state.training_losses[-1], state.schedule.losses[-1])
            elif time.monotonic() - updated_at > UPDATE_SECONDS:
                updated_at = time.monotonic()
                self._report(state.step, self._training_loss())
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
        return self._finish(ending)

    def _ending(self) -> Ending | None:
        if self.should_stop():
            return "stopped"
        if self.state.step >= self.max_steps:
            return "steps"
        if self.state.schedule.converged:
            return "converged"
        seconds, steps = time.monotonic() - self._began, self.state.step - self._first_step
        if steps and seconds + seconds / steps + self._closing_seconds > self.max_seconds:
            return "time"
        return None

    def _finish(self, ending: Ending) -> Summary:
        state = self.state
        if state.step == 0:
            return stopped_early()
        last_loss = math.inf
        if state.step % EPOCH_STEPS:  # kept from the schedule, which a stop must not change
            last_loss = self._validate()
            self._report(state.step, self._training_loss(), last_loss)
        result = self._save(last_loss)
        gain = (
            f"The validation loss fell from {result.initial_loss:.4g} to {result.loss:.4g}."
            if result.loss < result.initial_loss
            else "The validation loss has not fallen, so the model leaves images as they are."
        )
        return Summary(
            model=str(self.output),
            ending=ending,
            steps=state.step,
            seconds=state.seconds,
            initial_loss=result.initial_loss,
            best_loss=result.loss,
            message=f"{ENDINGS[ending]} after {state.step:,} steps. {gain}",
        )

    def _validate(self) -> float:
        began = time.monotonic()
        self._check_weights()
        with torch.no_grad():
            loss = self.task.validation_loss(self.state.averaged)
        self._closing_seconds = 3 * (time.monotonic() - began)  # two validations and the files
        return loss

    def _save(self, last_loss: float = math.inf) -> Achievement:
        state, losses = self.state, self.state.schedule.losses
        self._check_weights()
        state.seconds = self._earlier_seconds + time.monotonic() - self._began
        history, arrays = state.saved()
        checkpoint = Archive("checkpoint", {"recipe": self.recipe, "history": history}, arrays)
        checkpoint.write(checkpoint_path(self.output))
        result = Achievement(state.step, state.seconds, losses[0], min(*losses, last_loss))
        network = state.averaged if last_loss < min(losses) else state.best
        self.task.write_model(network, result, self.output)
        self._saved_at = time.monotonic()
        return result

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.state.network.parameters()):
            raise InputError(
                f"training diverged by step {self.state.step}; start anew at a lower learning_rate"
            )

    def _training_loss(self) -> float | None:
        return float(torch.stack(self._latest_losses).mean()) if self._latest_losses else None

    def _report(
        self, step: int, training_loss: float | None, validation_loss: float | None = None
    ) -> None:
        seconds = time.monotonic() - self._began
        by_steps = (self.state.step - self._first_step) / max(self.max_steps - self._first_step, 1)
        self.on_update(
            Update(
                stage="training",
                fraction=min(1.0, max(seconds / self.max_seconds, by_steps)),
                step=step,
                training_loss=training_loss,
                validation_loss=validation_loss,
                message=f"step {step:,}, best validation {min(self.state.schedule.losses):.4g}",
            )
        )


def stopped_early() -> Summary:
    return Summary(
        model=None,
        ending="stopped",
        steps=0,
        seconds=0.0,
        initial_loss=None,
        best_loss=None,
        message="Stopped before training began; nothing was written.",
    )
