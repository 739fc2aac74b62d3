"""One frame for all patients, in which like parts of the anatomy lie at like coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.grid import Grid, affine_matrix

REACH_SD = 2.3  # a solid ball ends at 2.24 standard deviations from its centre
LEAST_SD_MM = 0.01  # a slice has no depth
HEADER_WEIGHT = 0.005  # decides the turns that the layout leaves open, as about a row of regions


@dataclass(frozen=True, eq=False)
class Frame:
    """A box around a patient's regions. `axes` has its directions in the world, as columns."""

    center_mm: np.ndarray
    axes: np.ndarray
    reach_mm: np.ndarray

    @classmethod
    def around(cls, regions: Sequence[np.ndarray], reference: np.ndarray) -> "Frame":
        """Turned so that the regions, each given as points, lie as in the `reference` layout."""
        own = layout(regions)
        axes = best_rotation(own.T @ reference / len(own) + HEADER_WEIGHT * np.eye(3))
        center_mm, variances = _moments([points @ axes for points in regions])
        return cls(axes @ center_mm, axes, REACH_SD * np.sqrt(variances))

    def lattice(self, size: int) -> Grid:
        """The box in `size` voxels along each axis."""
        steps = self.axes * 2 * self.reach_mm / size
        first_mm = self.center_mm - steps.sum(axis=1) * (size - 1) / 2
        return Grid((size, size, size), affine_matrix(steps, first_mm))


def layout(regions: Sequence[np.ndarray]) -> np.ndarray:
    """The regions' centres around their middle, in units of the anatomy's own radius."""
    center_mm, variances = _moments(regions)
    centers_mm = np.array([points.mean(axis=0) for points in regions])
    return (centers_mm - center_mm) / np.sqrt(variances.sum())


def best_rotation(matrix: np.ndarray) -> np.ndarray:
    """The rotation nearest to a 3x3 matrix."""
    left, _, right = np.linalg.svd(matrix)
    return left * [1, 1, np.linalg.det(left @ right)] @ right


def _moments(regions: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each region weighs the same, so that an enlarged one does not carry the frame away."""
    center = np.mean([points.mean(axis=0) for points in regions], axis=0)
    variances = np.mean([((points - center) ** 2).mean(axis=0) for points in regions], axis=0)
    return center, np.maximum(variances, LEAST_SD_MM**2)
