"""The classifier of Christodoulidis et al. (MICCAI 2018), on the residual deformation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from ..networks.weights import Arrays
from .patients import Diagnoses
from .settings import ClassifierSettings

HIDDEN_UNITS = 100
LEARNING_RATE = 1e-4
HALVING_EPOCHS = 50
CHANNELS, BATCH_SIZE = 8, 16  # ours: we know neither from the paper


@dataclass(frozen=True, eq=False)
class PublishedClassifier:
    """Its inputs have the shape (pairs, 3, size, size, size)."""

    network: nn.Module

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        diagnoses: Diagnoses,
        settings: ClassifierSettings,
        check_stop: Callable[[], None],
    ) -> "PublishedClassifier":
        fields, targets = torch.from_numpy(inputs), torch.from_numpy(diagnoses.diseased).float()
        network = _network(CHANNELS * ((inputs.shape[-1] + 1) // 2) ** 3, settings.seed)
        optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, HALVING_EPOCHS, 0.5)
        random = torch.Generator().manual_seed(settings.seed)
        for _ in range(settings.epochs):
            check_stop()
            # Equal batches, since batch normalisation fails on a last one of a single pair.
            order = torch.randperm(len(fields), generator=random)
            for batch in order.tensor_split(-(-len(fields) // BATCH_SIZE)):
                logits = network(fields[batch])[:, 0]
                optimizer.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(logits, targets[batch]).backward()
                optimizer.step()
            schedule.step()
        return cls(network.eval())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PublishedClassifier":
        network = _network(arrays["4.weight"].shape[1])
        network.load_state_dict({name: torch.from_numpy(each) for name, each in arrays.items()})
        return cls(network.eval())

    def to_arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}

    @torch.no_grad()
    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        # One by one: in a batch, rounding would rank equal deformations by their row.
        logits = [self.network(each[None].clone()) for each in torch.from_numpy(inputs)]
        return torch.cat(logits)[:, 0].double().sigmoid().numpy()


def _network(flattened: int, seed: int = 0) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Sequential(
            nn.Conv3d(3, CHANNELS, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.BatchNorm3d(CHANNELS),
            nn.Flatten(),
            nn.Linear(flattened, HIDDEN_UNITS),
            nn.Tanh(),
            nn.BatchNorm1d(HIDDEN_UNITS),
            nn.Linear(HIDDEN_UNITS, 1),
        )
