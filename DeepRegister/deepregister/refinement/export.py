"""Brings any transform into the form that is handed out."""

import numpy as np
import torch
from torch.nn import functional

from ..geometry.grid import Grid
from ..geometry.transform import FIELD_MARGIN_VOXELS, Affine, DisplacementField, Transform
from .unfolding import unfolded

MAX_FULL_RESOLUTION_VOXELS = 4_000_000


def exported(transform: Transform, image_grid: Grid, device: torch.device | str) -> Transform:
    """An affine, or `affine(p + field(p))` with a field that covers the image and has no folds."""
    if transform.is_linear:
        return Transform.from_matrix(transform.matrix)
    match transform.steps:
        case (DisplacementField() as field, Affine()) if _is_parallel(field.grid, image_grid):
            pass
        case _:
            grid = image_grid
            if grid.voxel_count > MAX_FULL_RESOLUTION_VOXELS:
                grid = grid.coarsened(2 * grid.finest_spacing_mm)
            field = transform.residual_field(grid.padded(1))

    # The margin continues the edge, as both we and Slicer do beyond a field's grid.
    corners, shape = field.grid.to_voxel(image_grid.corners_mm), np.array(field.grid.shape)
    overhang = np.array([-corners.min(axis=0), corners.max(axis=0) - (shape - 1)])
    margins = np.maximum(np.floor(overhang).astype(int) + FIELD_MARGIN_VOXELS, 0) * (shape > 1)
    vectors = field.vectors_voxels.to(device)
    vectors = functional.pad(vectors, margins.T[::-1].ravel().tolist(), mode="replicate")
    grid = field.grid.region(-margins[0], shape + margins.sum(axis=0))
    field = DisplacementField.from_voxels(unfolded(vectors), grid)
    return Transform((field, Affine(transform.matrix)))


def _is_parallel(a: Grid, b: Grid) -> bool:
    return bool(np.allclose(a.axes, b.axes, atol=1e-6))
