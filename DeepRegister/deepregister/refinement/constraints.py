"""What a field must do, whatever the images say: meet guides, and keep structures rigid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Affine, DisplacementField, Transform
from ..primitives import blur
from .guides import Guides, Pull
from .rigidity import Rigidity
from .unfolding import unfolded

FieldFunction = Callable[[torch.Tensor], torch.Tensor]

SETTLING_ROUNDS = 12
SMOOTHING_GROWTH = 0.25  # in voxels for each round
SETTLED_VOXELS = 0.02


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
        least = np.inf
        for number in range(SETTLING_ROUNDS):
            pull = self._pull(grid, as_transform(field), device, 1.0, more_voxels=number)
            field = unfolded(pull(rigidity(field)))
            if (miss := float((pull(rigidity(field)) - field).abs().max())) < least:
                best, least = field, miss
            if least < SETTLED_VOXELS:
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
        self,
        grid: Grid,
        start: Transform,
        device: torch.device,
        reach: float,
        more_voxels: float = 0,
    ) -> FieldFunction:
        if not self.guides:
            return _unchanged
        reach_mm = reach * self.guides.reach_mm(start) + more_voxels * grid.finest_spacing_mm
        return Pull(self.guides, reach_mm, start.matrix, grid, device)

    def _rigidity(
        self, grid: Grid, matrix: np.ndarray, device: torch.device, exact: bool
    ) -> FieldFunction:
        if not self.rigid_pieces:
            return _unchanged
        return Rigidity(self.rigid_pieces, matrix, grid, device, exact)


def _unchanged(field: torch.Tensor) -> torch.Tensor:
    return field


NO_CONSTRAINTS = Constraints()
