"""All that changes while a network trains, and its round trip through a checkpoint."""

import copy
import math
from typing import Any

import torch
from torch import nn

from ..networks.weights import Arrays, load_weights, to_arrays, to_tensors
from .schedule import Schedule

AVERAGED_STEPS = 500


class TrainingState:
    """`network` takes the steps, `averaged` is validated, and `best` is the best of those."""

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        average_weights: bool,
        halving_steps: float = math.inf,
    ) -> None:
        self.network = network.train()
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.averaged)
        self.optimizer = torch.optim.Adam(network.parameters(), learning_rate, foreach=True)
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

    def descend(self, loss: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.step += 1
        self._set_rate()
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
        for index, moments in self.optimizer.state_dict()["state"].items():
            arrays |= to_arrays(moments, f"adam.{index}")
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
        adam = self.optimizer.state_dict()
        for index, parameter in enumerate(self.network.parameters()):
            if moments := to_tensors(arrays, f"adam.{index}"):
                for name in ("exp_avg", "exp_avg_sq"):  # in the parameter's own memory order
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
                adam["state"][index] = moments
        self.optimizer.load_state_dict(adam)
        self.step, self.seconds = history["step"], history["seconds"]
        self.training_losses = history["training_losses"]
        self.schedule = Schedule(history["validation_losses"])
        self._apply_schedule()

    def _networks(self) -> dict[str, nn.Module]:
        return {"network": self.network, "averaged": self.averaged, "best": self.best}

    def _apply_schedule(self) -> None:
        self._plateau_rate = self._learning_rate * self.schedule.rate_factor
        self._set_rate()

    def _set_rate(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self._plateau_rate / (1 + self.step / self._halving_steps)
