"""Where each structure's centroid goes, and how its volume changes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..evaluation.jacobian import jacobian_map
from ..evaluation.regions import MM3_PER_ML
from ..files.labels import LabelMap, Segment
from ..geometry.grid import Grid
from ..geometry.transform import Transform

MAX_SAMPLED_VOXELS = 50_000  # of one structure, in its centroid's and its volume's change


@dataclass(frozen=True, eq=False)
class StructureMotion:
    """One row for each frame. Positions are in LPS. A 2D file's pixels count as 1 mm thick."""

    name: str
    color: tuple[float, ...]
    centroids_mm: np.ndarray
    shifts_mm: np.ndarray  # from the reference's centroid
    volumes_ml: np.ndarray
    union_ml: float

    @property
    def distances_mm(self) -> np.ndarray:
        return np.linalg.norm(self.shifts_mm, axis=1)

    @property
    def peak_to_peak_mm(self) -> float:
        """The largest distance between the centroids of any two frames."""
        return float(np.linalg.norm(self.shifts_mm[:, None] - self.shifts_mm, axis=-1).max())


def structure_motion(
    labels: LabelMap, union: LabelMap, transforms: Sequence[Transform]
) -> list[StructureMotion]:
    """From the transforms and their Jacobians: carried contours would move by whole voxels."""
    found, grid = [], labels.grid
    for segment, swept in zip(labels.segments, union.segments, strict=True):
        if not len(places := _places(labels, segment)):
            continue
        indices = np.transpose(np.unravel_index(places, grid.shape))
        start, stop = indices.min(axis=0), indices.max(axis=0) + 1
        box = grid.region(start, stop - start).padded(1)
        center_mm = grid.to_world(indices.mean(axis=0))
        if len(indices) > MAX_SAMPLED_VOXELS:
            indices = np.random.default_rng(0).choice(indices, MAX_SAMPLED_VOXELS)
            box = box.coarsened(box.finest_spacing_mm * (len(places) / len(indices)) ** (1 / 3))
        points_mm = grid.to_world(indices)
        nearest = tuple(np.rint(box.to_voxel(points_mm)).astype(int).T)
        ratios, shifts_mm = [], []
        for transform in transforms:
            determinants = jacobian_map(transform, box).voxels[nearest]
            ratios.append(determinants.mean(dtype=float))
            moved_mm = transform.map_points(points_mm) - points_mm.mean(axis=0)
            shifts_mm.append(np.average(moved_mm, axis=0, weights=determinants))
        found.append(
            StructureMotion(
                swept.name,
                segment.color,
                center_mm + np.array(shifts_mm),
                np.array(shifts_mm),
                np.array(ratios) * len(places) * _voxel_ml(grid),
                len(_places(union, swept)) * _voxel_ml(union.grid),
            )
        )
    return found


def _places(labels: LabelMap, segment: Segment) -> np.ndarray:
    return np.flatnonzero(labels.layers[segment.layer].voxels == segment.value)


def _voxel_ml(grid: Grid) -> float:
    return abs(float(np.linalg.det(grid.voxel_to_world))) / MM3_PER_ML
