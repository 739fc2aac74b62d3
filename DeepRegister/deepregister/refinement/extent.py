"""Narrows a pair to the part that both scans show."""

from dataclasses import replace

import numpy as np

from ..geometry.volume import Pair, Volume
from ..primitives import blur, resize

SURVEY_VOXELS_ACROSS = 48
OVERLAP_MARGIN = 0.1
BLANK_BELOW, TISSUE_ABOVE = 0.002, 0.05


def without_blanks(pair: Pair, matrix: np.ndarray) -> Pair:
    """Mask out thick regions where one scan shows tissue and the other is blank.

    A slab that was resampled onto a larger grid ends in an edge that is no anatomy.
    """
    spacing_mm = pair.fixed.grid.extent_mm.max() / SURVEY_VOXELS_ACROSS
    survey = pair.fixed.coarsened(spacing_mm)
    fixed = survey.values
    moving = pair.moving.coarsened(spacing_mm).on_grid(survey.grid, matrix).values
    one_sided = (fixed.minimum(moving) < BLANK_BELOW) & (fixed.maximum(moving) > TISSUE_ABOVE)
    thick = blur(one_sided.float(), 1.0) > 0.8
    if not thick.any():
        return pair
    keep = (blur(thick.float(), 2.0) < 0.03).float()
    keep = resize(keep, pair.fixed.grid.shape)
    if pair.fixed_mask is not None:
        keep = keep * pair.fixed_mask.values
    return replace(pair, fixed_mask=Volume(keep, pair.fixed.grid))


def cropped_to_overlap(pair: Pair, matrix: np.ndarray) -> Pair:
    """Drop the part of the fixed image that lies far outside the moving image or a mask."""
    grid = pair.fixed.grid
    coarse = grid.coarsened(grid.extent_mm / SURVEY_VOXELS_ACROSS)
    inside = np.argwhere(pair.overlap(coarse, matrix)[0].cpu().numpy() > 0)
    if len(inside) == 0:
        return pair
    low, high = grid.to_voxel(coarse.to_world([inside.min(axis=0) - 1, inside.max(axis=0) + 1]))
    margin = OVERLAP_MARGIN * (high - low)
    start = np.maximum(np.floor(low - margin), 0).astype(int)
    stop = np.minimum(np.ceil(high + margin) + 1, grid.shape).astype(int)
    if np.prod(stop - start) > 0.7 * grid.voxel_count:
        return pair

    def cropped(volume: Volume) -> Volume:
        z, y, x = map(slice, start, stop)
        return Volume(volume.values[:, z, y, x].contiguous(), grid.region(start, stop - start))

    mask = None if pair.fixed_mask is None else cropped(pair.fixed_mask.resized(grid.shape))
    return replace(pair, fixed=cropped(pair.fixed), fixed_mask=mask)
