"""Brings any transform into the form that is handed out."""

from ..geometry.grid import Grid
from ..geometry.transform import FIELD_MARGIN_VOXELS, DisplacementField, Transform
from .unfolding import unfolded


def exported(transform: Transform, image_grid: Grid) -> Transform:
    if transform.is_linear:
        return Transform.from_matrix(transform.matrix)
    grid = image_grid.padded(FIELD_MARGIN_VOXELS)
    field, affine = transform.collapsed(grid).steps
    return Transform((DisplacementField.from_voxels(unfolded(field.vectors_voxels), grid), affine))
