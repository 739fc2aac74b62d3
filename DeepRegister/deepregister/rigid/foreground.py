"""Tells the patient from air, padding and the table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..geometry.grid import Grid
from ..geometry.volume import Volume
from .pyramid import at_spacing

VOXELS_ACROSS = {2: 96, 3: 32}  # by dimension: the resolution at which the object is sought
TISSUE_SHARE = 0.3  # of the typical tissue's contrast: low, for the dark side of an MR bias field
SMALLEST_PART = 0.2  # of the largest: a second leg stays, a marker or a rail goes


@dataclass(frozen=True, eq=False)
class Foreground:
    """The object in a scan, on a coarse grid."""

    inside: np.ndarray
    contrast: np.ndarray  # intensity above the background
    threshold: float  # the contrast at the object's outline
    grid: Grid

    @cached_property
    def centroid_mm(self) -> np.ndarray:
        """The intensity centroid."""
        return self.grid.to_world(ndimage.center_of_mass((self.contrast + 1e-6) * self.inside))


def dimension_of(grid: Grid) -> int:
    return 2 if grid.is_flat else 3


def side_mm(grid: Grid, voxel_count: int) -> float:
    """The side of the cube, or in a flat grid the square, that this many voxels fill."""
    dimension = dimension_of(grid)
    return float((voxel_count * grid.spacing_mm[-dimension:].prod()) ** (1 / dimension))


def find_foreground(
    volume: Volume, mask: Volume | None = None, spacing_mm: float | None = None
) -> Foreground:
    """The object without holes, or the mask where the user gave one."""
    if spacing_mm is None:
        across = VOXELS_ACROSS[dimension_of(volume.grid)]
        spacing_mm = side_mm(volume.grid, volume.grid.voxel_count) / across
    coarse = at_spacing(volume, spacing_mm)
    contrast = _contrast(coarse.values[0].cpu().numpy())
    threshold = _threshold(contrast)
    if mask is None:
        inside = _solid(contrast >= threshold)
    else:
        share = at_spacing(mask, spacing_mm).values[0].cpu().numpy()
        inside = share >= share.max() / 2
    return Foreground(inside, contrast, threshold, coarse.grid)


def _contrast(values: np.ndarray) -> np.ndarray:
    """Intensity above the background. Resampling pads a CT with 0, which is water: that goes."""
    background = np.percentile(values, 2)
    contrast = np.maximum(values - background, 0)
    corners = np.sort(contrast[np.ix_(*[[0, -1]] * 3)], axis=None)
    if corners[2] > 0.05 and corners[5] - corners[2] < 1e-5:
        padding = ndimage.minimum_filter(abs(contrast - corners[3]) < 1e-5, 3)
        contrast[ndimage.maximum_filter(padding, 7)] = 0
    return contrast if contrast.any() else values - values.min()


def _threshold(contrast: np.ndarray) -> float:
    """A share of the median tissue's contrast, which PET's hot spots and bone cannot move."""
    ordered = np.sort(contrast, axis=None)
    threshold = ordered.sum() / max(np.count_nonzero(ordered), 1) / 2
    for _ in range(4):
        first = min(int(np.searchsorted(ordered, threshold)), len(ordered) - 1)
        threshold = TISSUE_SHARE * ordered[(first + len(ordered)) // 2]
    return float(threshold)


def _solid(bright: np.ndarray) -> np.ndarray:
    """Fill lungs and sinuses, then drop what is thin or small, such as the table."""
    filled = bright.copy()
    for axis in range(1 if len(bright) == 1 else 3):
        filled |= _enclosed(bright, axis)
    # A hollow table has just been filled too; its thin walls set it apart from the body.
    core = ndimage.minimum_filter(filled, 3)
    parts, count = ndimage.label(core)
    tissue = np.bincount(parts[bright & core], minlength=count + 1)
    if not tissue.any():
        return filled
    return filled & ndimage.maximum_filter((tissue >= SMALLEST_PART * tissue.max())[parts], 5)


def _enclosed(bright: np.ndarray, axis: int) -> np.ndarray:
    """What is enclosed within its slice across `axis`: a cavity may be open at the scan's end."""
    in_slice = ndimage.generate_binary_structure(3, 1)
    in_slice.swapaxes(0, axis)[[0, 2]] = False
    dark, count = ndimage.label(~bright, in_slice)
    is_closed = np.ones(count + 1, bool)
    for other in {0, 1, 2} - {axis}:
        is_closed[dark.take([0, -1], other)] = False
    return is_closed[dark]
