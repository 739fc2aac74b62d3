"""The Jacobian determinant: the moving volume to which a unit of fixed volume corresponds."""

from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Affine, DisplacementField, Transform
from ..geometry.volume import Volume
from ..primitives import jacobian_determinant

SLAB_VOXELS = 1 << 22


@dataclass(frozen=True)
class JacobianSummary:
    """Over all voxels of the fixed image. A voxel is folded where the value is not positive."""

    min: float
    max: float
    folded_voxels: int
    folded_share: float

    @classmethod
    def of(cls, determinants: Image) -> "JacobianSummary":
        values = determinants.voxels
        folded = values.size - int(np.count_nonzero(values > 0))
        return cls(float(values.min()), float(values.max()), folded, folded / values.size)


def jacobian_map(transform: Transform, grid: Grid) -> Image:
    """By central differences between the grid's voxels."""
    steps = list(transform.steps)
    scale = 1.0
    while steps and isinstance(last := steps[-1], Affine):  # an outer affine only scales volumes
        scale *= float(np.linalg.det(last.matrix))
        steps.pop()
    determinants = np.full(grid.shape, scale, np.float32)
    depth, height, width = grid.shape
    thickness = max(8, SLAB_VOXELS // (height * width))
    for start in range(0, depth if steps else 0, thickness):
        first, stop = max(start - 1, 0), min(start + thickness + 1, depth)
        slab = grid.region((first, 0, 0), (stop - first, height, width))
        values = jacobian_determinant(_displacements_voxels(Transform(tuple(steps)), slab)).numpy()
        determinants[start : start + thickness] *= values[start - first :][:thickness]
    return Image(determinants, grid, transform.dimension)


def _displacements_voxels(transform: Transform, grid: Grid) -> torch.Tensor:
    field, *others = transform.steps
    if others or not isinstance(field, DisplacementField):
        return transform.displacements(grid).vectors_voxels
    vectors_mm = Volume(torch.from_numpy(field.vectors_mm), field.grid).on_grid(grid).values
    return DisplacementField(vectors_mm.numpy(), grid).vectors_voxels
