"""Carries the user's images and labels through a transform, without harm to their values."""

from dataclasses import replace

import numpy as np

from .files.labels import LabelMap, distinct_values, has_whole_numbers
from .geometry.grid import Grid
from .geometry.image import Image
from .geometry.resampling import resample
from .geometry.transform import Transform

AIR_HU = -1024
FEW_VALUES = 16
# The share of changes along a row that another follows at once. It is over 0.65 in scans, even
# posterised ones, and under 0.5 in label maps, even 140 labels in 6 mm voxels.
REPEATED_CHANGES = 0.55
SAMPLED_VOXELS = 1 << 21


def warp_image(
    image: Image, transform: Transform, grid: Grid, nearest: bool = False, fill: float | None = None
) -> Image:
    """The image on `grid`, in its own pixel type. By default the outside is its background."""
    fill = background(image) if fill is None else fill
    voxels = resample(image, transform, grid, "nearest" if nearest else "linear", fill).voxels
    pixel_type = image.voxels.dtype
    if pixel_type.kind != "f" and not nearest:
        voxels = np.rint(voxels, out=voxels)
    return Image(
        voxels.astype(pixel_type, copy=False), grid, min(image.dimension, transform.dimension)
    )


def warp_labels(labels: LabelMap, transform: Transform, grid: Grid) -> LabelMap:
    layers = (warp_image(layer, transform, grid, nearest=True, fill=0) for layer in labels.layers)
    return replace(labels, layers=tuple(layers))


def background(image: Image) -> float:
    """What lies beyond the image: air for a CT, a plateau at a negative minimum, or else 0."""
    values = _some_slices(image.voxels)
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    lowest = float(values.min(initial=0))
    if lowest <= 0.85 * AIR_HU:
        return max(lowest, AIR_HU)
    return lowest if np.count_nonzero(values == lowest) > 0.01 * values.size else 0.0


def looks_like_labels(image: Image) -> bool:
    """Whole numbers that come in patches, or that are few."""
    voxels = _some_slices(image.voxels)
    if not has_whole_numbers(voxels):
        return False
    rows = voxels if voxels.shape[2] > 1 else voxels.swapaxes(1, 2)
    changes = np.abs(np.diff(rows.astype(np.float64))) > 0.5
    repeated = changes[..., 1:] & changes[..., :-1]
    if np.count_nonzero(repeated) <= REPEATED_CHANGES * np.count_nonzero(changes):
        return has_whole_numbers(image.voxels)
    return all(len(distinct_values(part)) <= FEW_VALUES for part in (voxels, image.voxels))


def _some_slices(voxels: np.ndarray) -> np.ndarray:
    step = min(len(voxels), voxels.size // SAMPLED_VOXELS + 1)
    return voxels[step // 2 :: step]
