"""The Jacobian determinant: the moving volume to which a unit of fixed volume corresponds."""

from dataclasses import dataclass

import numpy as np

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.resampling import fields_by_slab
from ..geometry.transform import Transform
from ..primitives import jacobian_determinant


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
    determinants = np.empty(grid.shape, np.float32)
    for slices, to_world, field in fields_by_slab(transform, grid, margin=1):
        scale = float(np.linalg.det(to_world @ grid.world_to_voxel))
        seam = int(slices.start > 0)  # the slab before has this slice; the next one mends the last
        values = 1 if field is None else jacobian_determinant(field).numpy()[seam:]
        determinants[slices][seam:] = scale * values
    return Image(determinants, grid, transform.dimension)
