"""Carries the labels of a few scans to another by registration, and lets them vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.transform import Transform
from ..geometry.volume import Pair, Volume
from ..networks.preprocessing import seen_on
from ..primitives import blur, sample
from ..refinement.recipes import choose_recipe
from ..refinement.refine import refine
from ..settings import RegistrationSettings
from .shares import Shares, voxels_of
from .structures import Outlines

WINDOW_SIGMA_VOXELS = 2.0
SHARPNESS = 2.0  # a vote counts by this power of the inverse local squared difference


@dataclass(frozen=True, eq=False)
class Vote:
    """One labelled scan's opinion of another scan."""

    outlines: Outlines
    transform: Transform
    weight: Volume
    grid: Grid

    @classmethod
    def cast(cls, pair: Pair, matrix: np.ndarray, outlines: Outlines) -> "Vote":
        """The moving scan has the labels, and `matrix` is the pair's linear alignment."""
        usual = RegistrationSettings()
        recipe = choose_recipe(pair, matrix, usual.similarity, usual.stiffness)
        transform = refine(pair, Transform.from_matrix(matrix), recipe)
        grid = pair.fixed.grid
        sigmas = WINDOW_SIGMA_VOXELS * grid.finest_spacing_mm / grid.spacing_mm
        fixed, carried = (
            _local_contrast(image, 2 * sigmas)
            for image in (pair.fixed.values, seen_on(grid, pair.moving, transform, None))
        )
        weight = blur((fixed - carried).square_(), sigmas).add_(0.05).pow_(-SHARPNESS)
        return cls(
            outlines,
            transform,
            Volume(weight.cpu(), grid).coarsened(2 * grid.finest_spacing_mm),
            grid,
        )


def fused(votes: Sequence[Vote], classes: int) -> Shares:
    """A scan abstains on the classes that were not outlined in it."""
    outlined = torch.stack([vote.outlines.outlined(classes) for vote in votes]).float()

    def tally(points_mm: np.ndarray) -> torch.Tensor:
        points = voxels_of(votes[0].weight.grid, points_mm)
        weights = torch.cat([sample(vote.weight.values, points) for vote in votes]).T
        total = torch.zeros(len(points), classes)
        for vote, weight in zip(votes, weights.T, strict=True):
            shares = vote.outlines.shares.at_mm(vote.transform.map_points(points_mm), classes)
            total.addcmul_(shares, weight[:, None])
        total /= (weights @ outlined).clamp_(min=1e-12)
        total[:, 0] = (1 - total[:, 1:].sum(1)).clamp_(min=0)
        return total

    return Shares.voted(votes[0].grid, classes, tally)


def _local_contrast(image: torch.Tensor, sigmas: np.ndarray) -> torch.Tensor:
    detail = image - blur(image, sigmas)
    variance = blur(detail.square(), sigmas)
    return detail * (variance + 0.1 * variance.mean() + 1e-8).rsqrt()
