"""Regional volume change: the Jacobian determinant, summed over each structure of the fixed image.

Ventilation of a lung's lobe and the ejection of a heart's chamber are both this quantity.
"""

from dataclasses import dataclass

import numpy as np

from ..files.labels import LabelMap, Segment, distinct_values
from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform

WHOLE_IMAGE = "whole image"
MM3_PER_ML = 1000


@dataclass(frozen=True)
class RegionChange:
    """From the fixed image to the moving one: a ventricle that ejects 60 % changes by -60 %.

    2D images have no volumes, and their change is one of area. `value` is the label's.
    """

    name: str
    value: int
    color: tuple[float, ...]
    fixed_ml: float | None
    moving_ml: float | None
    change_ml: float | None
    change_percent: float
    jacobian_mean: float
    jacobian_sd: float
    jacobian_min: float
    jacobian_max: float
    folded_share: float


def regional_change(jacobian: Image, labels: LabelMap | None = None) -> list[RegionChange]:
    """One entry for each segment within the `jacobian` map, or else one for the whole image."""
    if labels is None:
        return [_change(Segment(0, name=WHOLE_IMAGE), jacobian.voxels, jacobian)]
    layers = [_by_label(jacobian, layer) for layer in labels.layers]
    return [
        _change(segment, layers[segment.layer][segment.value], jacobian)
        for segment in labels.segments
        if segment.value in layers[segment.layer]
    ]


def _by_label(jacobian: Image, layer: Image) -> dict[int, np.ndarray]:
    if not layer.grid.matches(jacobian.grid):
        layer = resample(layer, Transform(), jacobian.grid, "nearest")
    labelled = layer.voxels != 0
    found = layer.voxels[labelled]
    values, order = distinct_values(found), np.argsort(found, kind="stable")
    starts = np.searchsorted(found[order], values[1:])
    groups = np.split(jacobian.voxels[labelled][order], starts)
    return dict(zip(values.tolist(), groups, strict=False))


def _change(segment: Segment, determinants: np.ndarray, jacobian: Image) -> RegionChange:
    mean = float(determinants.mean(dtype=float))
    voxel_ml = abs(float(np.linalg.det(jacobian.grid.voxel_to_world))) / MM3_PER_ML
    fixed_ml, has_volume = determinants.size * voxel_ml, jacobian.dimension == 3
    return RegionChange(
        segment.name or str(segment.value),
        segment.value,
        segment.color,
        fixed_ml=fixed_ml if has_volume else None,
        moving_ml=mean * fixed_ml if has_volume else None,
        change_ml=(mean - 1) * fixed_ml if has_volume else None,
        change_percent=100 * (mean - 1),
        jacobian_mean=mean,
        jacobian_sd=float(determinants.std()),
        jacobian_min=float(determinants.min()),
        jacobian_max=float(determinants.max()),
        folded_share=float(np.mean(determinants <= 0)),
    )
