"""Brings any transform into the form that is handed out."""

import torch
from torch.nn import functional

from ..geometry.grid import Grid
from ..geometry.transform import FIELD_MARGIN_VOXELS, Affine, DisplacementField, Transform
from .unfolding import unfolded

MAX_FULL_RESOLUTION_VOXELS = 4_000_000


def exported(transform: Transform, image_grid: Grid, device: torch.device) -> Transform:
    """An affine, or `affine(p + field(p))` with a field that covers the image and has no folds."""
    if transform.is_linear:
        return Transform.from_matrix(transform.matrix)
    match transform.steps:
        case (DisplacementField() as field, Affine()) if _same_view(field.grid, image_grid):
            pass
        case _:
            grid = image_grid
            if grid.voxel_count > MAX_FULL_RESOLUTION_VOXELS:
                grid = grid.coarsened(2 * grid.finest_spacing_mm)
            field = transform.residual_field(grid.padded(1))
    # The margin continues the edge, as both we and Slicer do beyond a field's grid.
    margins = [FIELD_MARGIN_VOXELS * (size > 1) for size in field.grid.shape[::-1] for _ in "<>"]
    vectors = functional.pad(field.vectors_voxels.to(device), margins, mode="replicate")
    field = DisplacementField.from_voxels(unfolded(vectors), field.grid.padded(FIELD_MARGIN_VOXELS))
    return Transform((field, Affine(transform.matrix)))


def _same_view(a: Grid, b: Grid) -> bool:
    return a.resized(b.shape).matches(b)
