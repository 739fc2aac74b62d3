"""Interchangeable measures of how badly two images match."""

import torch

from .combined import Combined
from .intensity import MeanSquares, Ncc
from .local_ncc import LocalNcc
from .measure import Measure
from .mind import Mind
from .mutual_information import MutualInformation

MEASURES: dict[str, type[Measure]] = {
    "mse": MeanSquares,
    "ncc": Ncc,
    "local_ncc": LocalNcc,
    "combined": Combined,
    "mutual_information": MutualInformation,
    "mind": Mind,
}


def loss(name: str, fixed: torch.Tensor, warped: torch.Tensor) -> torch.Tensor:
    """The mean cost of batches of shape (batch, 1, depth, height, width), for training."""
    kind = MEASURES[name]
    costs = [
        kind(kind.features(target)).cost(kind.features(source))
        for target, source in zip(fixed.float(), warped.float(), strict=True)
    ]
    return torch.stack(costs).mean()
