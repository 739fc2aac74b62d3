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
from ..networks.card import Card
from .report import write_report
from .state import TrainingState
from .team import Team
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

    def effort(self, device: torch.device) -> str:
        return f"{self.steps:,} steps in {self.seconds / 60:.1f} minutes on {device.type.upper()}"


class Task(Protocol):
    def training_loss(self, network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        """The loss of one batch. All chance must come from `random`, so that resuming is exact."""

    def validation_loss(self, network: nn.Module) -> float:
        """Lower is better."""

    def write_model(self, network: nn.Module, achievement: Achievement, path: Path) -> Card: ...


def report_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.html")


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


@dataclass
class Trainer:
    """One run. The best model, its report and a checkpoint are written every half minute."""

    task: Task
    state: TrainingState
    output: Path
    recipe: dict[str, Any]  # stored in the checkpoint, to set the task up again
    seed: int
    max_seconds: float
    max_steps: int
    epoch_steps: int
    team: Team
    on_update: OnUpdate
    should_stop: ShouldStop
    _latest_losses: list[torch.Tensor] = field(default_factory=list)

    def run(self) -> Summary:
        state = self.state
        self._began = self._saved_at = updated_at = time.monotonic()
        self._first_step, self._earlier_seconds = state.step, state.seconds
        self._closing_seconds = 0.0
        self._warm: tuple[int, float] | None = None
        network = self.team.wrap(state.network)
        if not state.schedule.losses:
            state.record(None, self._validate())
        for epoch, loss in enumerate(state.schedule.losses):
            self._report(epoch * self.epoch_steps, state.training_losses[epoch], loss)
        while not (ending := self._ending()):
            random = np.random.default_rng([self.seed, state.step])
            batch_loss = self.task.training_loss(network, random)
            state.descend(batch_loss)
            self._warm = self._warm or (state.step, time.monotonic())
            self._latest_losses = [
                *self._latest_losses[1 - self.epoch_steps :],
                batch_loss.detach(),
            ]
            if state.step % self.epoch_steps == 0:
                state.record(self._training_loss(), self._validate())
                self._report(state.step, state.training_losses[-1], state.schedule.losses[-1])
            elif time.monotonic() - updated_at > UPDATE_SECONDS:
                updated_at = time.monotonic()
                self._report(state.step, self._training_loss())
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
        return self._finish(ending)

    def _ending(self) -> Ending | None:
        """The members' clocks and signals differ, but all must end after the same step."""
        endings: list[Ending | None] = [None, *ENDINGS]
        return endings[int(self.team.most(endings.index(self._own_ending())))]

    def _own_ending(self) -> Ending | None:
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
        if state.step % self.epoch_steps:  # kept from the schedule, which a stop must not change
            last_loss = self._validate()
            self._report(state.step, self._training_loss(), last_loss)
        result = self._save(last_loss, ending)
        return Summary(
            model=str(self.output),
            ending=ending,
            steps=state.step,
            seconds=state.seconds,
            initial_loss=result.initial_loss,
            best_loss=result.loss,
            message=_message(result, ending),
        )

    def _validate(self) -> float:
        began = time.monotonic()
        self._check_weights()
        with torch.no_grad():
            loss = self.task.validation_loss(self.state.averaged)
        self._closing_seconds = 3 * (time.monotonic() - began)  # two validations and the files
        return loss

    def _save(self, last_loss: float = math.inf, ending: Ending | None = None) -> Achievement:
        state, losses = self.state, self.state.schedule.losses
        self._check_weights()
        state.seconds = self._earlier_seconds + time.monotonic() - self._began
        result = Achievement(state.step, state.seconds, losses[0], min(*losses, last_loss))
        if self.team.leads:
            self._write(result, last_loss, ending)
        self._saved_at = time.monotonic()
        return result

    def _write(self, result: Achievement, last_loss: float, ending: Ending | None) -> None:
        state, losses = self.state, self.state.schedule.losses
        history, arrays = state.saved()
        checkpoint = Archive("checkpoint", {"recipe": self.recipe, "history": history}, arrays)
        checkpoint.write(checkpoint_path(self.output))
        network = state.averaged if last_loss < min(losses) else state.best
        card = self.task.write_model(network, result, self.output)
        steps = range(0, state.step + 1, self.epoch_steps)
        training = zip(steps, state.training_losses, strict=True)
        curves = {
            "training": [(step, loss) for step, loss in training if loss is not None],
            "validation": [*zip(steps, losses, strict=True), (state.step, last_loss)],
        }
        curves = {name: [p for p in each if math.isfinite(p[1])] for name, each in curves.items()}
        settings, message = self.recipe["settings"], _message(result, ending)
        write_report(report_path(self.output), card, settings, curves, message)

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.state.network.parameters()):
            raise InputError(
                f"training diverged by step {self.state.step}; start anew at a lower learning_rate"
            )

    def _training_loss(self) -> float | None:
        return float(torch.stack(self._latest_losses).mean()) if self._latest_losses else None

    def _remaining_seconds(self) -> float | None:
        """The first step does not count towards the pace, as it may have had to compile."""
        if self._warm is None or self.state.step == self._warm[0]:
            return None
        now = time.monotonic()
        pace = (now - self._warm[1]) / (self.state.step - self._warm[0])
        by_steps = pace * (self.max_steps - self.state.step)
        return max(0.0, min(by_steps, self.max_seconds - (now - self._began)))

    def _report(
        self, step: int, training_loss: float | None, validation_loss: float | None = None
    ) -> None:
        seconds = time.monotonic() - self._began
        by_steps = (self.state.step - self._first_step) / max(self.max_steps - self._first_step, 1)
        message = f"step {step:,}, best validation {min(self.state.schedule.losses):.4g}"
        if (remaining_seconds := self._remaining_seconds()) is not None:
            message += f", {math.ceil(remaining_seconds / 60):,} min left"
        self.on_update(
            Update(
                stage="training",
                fraction=min(1.0, max(seconds / self.max_seconds, by_steps)),
                remaining_seconds=remaining_seconds,
                step=step,
                training_loss=training_loss,
                validation_loss=validation_loss,
                message=message,
            )
        )


def _message(result: Achievement, ending: Ending | None) -> str:
    gain = (
        f"The validation loss fell from {result.initial_loss:.4g} to {result.loss:.4g}."
        if result.loss < result.initial_loss
        else "The validation loss has not fallen, so the model leaves images as they are."
    )
    return f"{ENDINGS[ending] if ending else 'Unfinished'} after {result.steps:,} steps. {gain}"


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
