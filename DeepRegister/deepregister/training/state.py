"""All that changes while a network trains, and its round trip through a checkpoint."""

import copy
import math
from typing import Any

import torch
from torch import nn

from ..networks.weights import Arrays, load_weights, to_arrays, to_tensors
from .muon import Muon, is_matrix
from .schedule import Schedule

AVERAGED_STEPS = 500
MAX_GRADIENT_NORM = 1.0


class TrainingState:
    """`network` takes the steps, `averaged` is validated, and `best` is the best of those.

    With a `muon_gain`, Muon steps the matrices at that multiple of the rate, and Adam the rest.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        average_weights: bool,
        halving_steps: float = math.inf,
        muon_gain: float = 0.0,
    ) -> None:
        self.network = network.train()
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.averaged)
        matrices = [each for each in network.parameters() if muon_gain and is_matrix(each)]
        others = [each for each in network.parameters() if not (muon_gain and is_matrix(each))]
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "adam": torch.optim.Adam(others, learning_rate, foreach=True)
        }
        if matrices:
            self.optimizers["muon"] = Muon(matrices, muon_gain * learning_rate)
        self._gains = {"adam": 1.0, "muon": muon_gain}
        self.schedule = Schedule()
        self.step = 0
        self.seconds = 0.0
        self.training_losses: list[float | None] = []  # one for each validation
        self._learning_rate, self._halving_steps = learning_rate, halving_steps
        self._plateau_rate = learning_rate
        self._averaged_steps = AVERAGED_STEPS if average_weights else 1
        self._followers = list(
            zip(self.averaged.state_dict().values(), network.state_dict().values(), strict=True)
        )

    def descend(self, loss: torch.Tensor, rate: float | None = None) -> None:
        """One step. A `rate` stands in for the schedule's."""
        self._set_rate(rate)
        self.network.zero_grad()
        loss.backward()
        if "muon" in self.optimizers:  # one odd pair must not take over the momentum
            nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        for optimizer in self.optimizers.values():
            optimizer.step()
        self.step += 1
        share = 1 / min(self._averaged_steps, 1 + self.step / 20)  # early weights fade fast
        for average, current in self._followers:
            average.lerp_(current, share)

    def record(self, training_loss: float | None, validation_loss: float) -> bool:
        """End an epoch. True if it is the best so far."""
        self.training_losses.append(training_loss)
        self.schedule.losses.append(validation_loss)
        self._apply_schedule()
        if improved := self.schedule.epochs_without_gain == 0:
            self.best.load_state_dict(self.averaged.state_dict())
        return improved

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {}
        for name, network in self._networks().items():
            arrays |= to_arrays(network.state_dict(), name)
        for name, optimizer in self.optimizers.items():
            for index, moments in optimizer.state_dict()["state"].items():
                arrays |= to_arrays(moments, f"{name}.{index}")
        history = {
            "step": self.step,
            "seconds": self.seconds,
            "training_losses": self.training_losses,
            "validation_losses": self.schedule.losses,
        }
        return history, arrays

    def restore(self, history: dict[str, Any], arrays: Arrays) -> None:
        for name, network in self._networks().items():
            load_weights(network, arrays, name)
        for name, optimizer in self.optimizers.items():
            stored = optimizer.state_dict()
            for index, parameter in enumerate(optimizer.param_groups[0]["params"]):
                if moments := to_tensors(arrays, f"{name}.{index}"):
                    for key in moments.keys() - {"step"}:  # in the parameter's own memory order
                        moments[key] = torch.empty_like(parameter).copy_(moments[key])
                    stored["state"][index] = moments
            optimizer.load_state_dict(stored)
        self.step, self.seconds = history["step"], history["seconds"]
        self.training_losses = history["training_losses"]
        self.schedule = Schedule(history["validation_losses"])
        self._apply_schedule()

    def _networks(self) -> dict[str, nn.Module]:
        return {"network": self.network, "averaged": self.averaged, "best": self.best}

    def _apply_schedule(self) -> None:
        self._plateau_rate = self._learning_rate * self.schedule.rate_factor
        self._set_rate()

    def _set_rate(self, rate: float | None = None) -> None:
        if rate is None:
            rate = self._plateau_rate / (1 + self.step / self._halving_steps)
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = self._gains[name] * rate
