"""What a field must do, whatever the images say: meet guides, and keep structures rigid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Affine, DisplacementField, Transform
from .guides import Guides, Pull
from .rigidity import Rigidity
from .unfolding import unfolded

FieldFunction = Callable[[torch.Tensor], torch.Tensor]

SETTLING_ROUNDS = 30
SETTLED_VOXELS = 0.02


@dataclass(frozen=True, eq=False)
class Constraints:
    """`rigid_pieces` numbers the pieces of the fixed image that stay rigid, from 1."""

    guides: Guides | None = None
    rigid_pieces: Image | None = None

    def __bool__(self) -> bool:
        return bool(self.guides or self.rigid_pieces)

    def on(self, grid: Grid, start: Transform, device: torch.device, exact: bool) -> FieldFunction:
        """From a field on `grid`, which the linear part of `start` follows, to one that obeys."""
        steps: list[FieldFunction] = []
        if self.guides:
            steps.append(Pull(self.guides, self.guides.reach_mm(start), start.matrix, grid, device))
        if self.rigid_pieces:
            steps.insert(0, Rigidity(self.rigid_pieces, start.matrix, grid, device, exact))
        return lambda field: reduce(lambda field, step: step(field), steps, field)

    def settled(self, transform: Transform, device: torch.device) -> Transform:
        """An exported transform that obeys, and still has no folds.

        Removing a fold loosens the constraints there, so the two take turns, and the last word
        goes against the fold.
        """
        (step, _), matrix = transform.steps, transform.matrix
        assert isinstance(step, DisplacementField)
        constrained = self.on(step.grid, transform, device, exact=True)
        field = step.vectors_voxels.to(device)
        for _ in range(SETTLING_ROUNDS):
            wanted = constrained(field)
            if (wanted - field).abs().max() < SETTLED_VOXELS:
                break
            field = unfolded(wanted)
        return Transform((DisplacementField.from_voxels(field, step.grid), Affine(matrix)))


NO_CONSTRAINTS = Constraints()
