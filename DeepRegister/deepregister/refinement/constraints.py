"""What a field must do, whatever the images say: meet guides, and keep structures rigid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Affine, DisplacementField, Transform
from ..primitives import blur
from .guides import Guides, Pull, carried
from .rigidity import Rigidity
from .unfolding import unfolded

FieldFunction = Callable[[torch.Tensor], torch.Tensor]

SETTLING_ROUNDS = 12
SMOOTHING_GROWTH = 0.25  # in voxels for each round
SETTLED_VOXELS = 0.02
CARRYING_VOXELS = 2  # a guide's least reach in the first round; each later one adds a voxel
PATIENCE_ROUNDS, STALLED_SHARE = 3, 0.9  # what still misses by this share will not be obeyed


@dataclass(frozen=True, eq=False)
class Constraints:
    """`rigid_pieces` numbers the pieces of the fixed image that stay rigid, from 1."""

    guides: Guides | None = None
    rigid_pieces: Image | None = None

    def __bool__(self) -> bool:
        return bool(self.guides or self.rigid_pieces)

    def on(
        self, grid: Grid, start: Transform, device: torch.device, exact: bool, reach: float = 1.0
    ) -> FieldFunction:
        """From a field on `grid`, which the linear part of `start` follows, to one that obeys.

        A guide's reach follows from how far `start` misses it, times `reach`.
        """
        pull = self._pull(grid, start, device, reach)
        rigidity = self._rigidity(grid, start.matrix, device, exact)
        return lambda field: pull(rigidity(field))

    def settled(self, transform: Transform, device: torch.device) -> Transform:
        """An exported transform that obeys as well as it can without a fold.

        Where obeying would fold, more and more tissue is made to take up the strain: each round,
        the guides reach farther, and the field around a bent structure is smoothed more widely.
        """
        grid, affine = transform.field.grid, Affine(transform.matrix)

        def as_transform(field: torch.Tensor) -> Transform:
            return Transform((DisplacementField.from_voxels(field, grid), affine))

        rigidity = self._rigidity(grid, affine.matrix, device, exact=True)
        best = field = transform.field.vectors_voxels.to(device)
        misses = [np.inf]
        for number in range(SETTLING_ROUNDS):
            start, field = as_transform(field), rigidity(field)
            if self.guides:
                least_mm = (CARRYING_VOXELS + number) * grid.finest_spacing_mm
                reach_mm = least_mm + self.guides.reach_mm(start)
                field = carried(field, self.guides, reach_mm, affine.matrix, grid)
            pull = self._pull(grid, start, device, 1.0)
            field = unfolded(pull(field))
            misses.append(float((pull(rigidity(field)) - field).abs().max()))
            best = field if misses[-1] == min(misses) else best
            earlier = min(misses[:-PATIENCE_ROUNDS], default=np.inf)
            # Close guides often give way only in a late round, so they get all of them.
            is_stalled = not self.guides and min(misses) > STALLED_SHARE * earlier
            if min(misses) < SETTLED_VOXELS or is_stalled:
                break
            bent = (rigidity(field) - field).abs().amax(dim=0, keepdim=True) > SETTLED_VOXELS
            if bent.any():
                sigmas = (1 + SMOOTHING_GROWTH * number) * grid.finest_spacing_mm / grid.spacing_mm
                share = blur(bent.float(), sigmas)
                field = torch.lerp(
                    field, blur(field, sigmas), (4 * share / share.max()).clamp(max=1)
                )
        return as_transform(best)

    def _pull(
        self, grid: Grid, start: Transform, device: torch.device, reach: float
    ) -> FieldFunction:
        if not self.guides:
            return _unchanged
        return Pull(self.guides, reach * self.guides.reach_mm(start), start.matrix, grid, device)

    def _rigidity(
        self, grid: Grid, matrix: np.ndarray, device: torch.device, exact: bool
    ) -> FieldFunction:
        if not self.rigid_pieces:
            return _unchanged
        return Rigidity(self.rigid_pieces, matrix, grid, device, exact)


def _unchanged(field: torch.Tensor) -> torch.Tensor:
    return field


NO_CONSTRAINTS = Constraints()
