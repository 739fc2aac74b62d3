"""Where voxels lie in the world."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, int, int]


def as_shape(sizes: Sequence[int] | np.ndarray) -> Shape:
    depth, height, width = (int(size) for size in sizes)
    return depth, height, width


def apply_matrix(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Map points of shape (..., 3) through a 4x4 matrix."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def affine_matrix(linear: ArrayLike, offset: ArrayLike) -> np.ndarray:
    """The 4x4 matrix of `linear @ p + offset`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, offset
    return matrix


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres.

    Column `a` of `voxel_to_world` is the step along array axis `a`, so nothing in the engine
    reverses an axis order. A 2D image is a grid with one slice.
    """

    shape: Shape
    voxel_to_world: np.ndarray

    @classmethod
    def axis_aligned(
        cls, shape: Shape, spacing_mm: ArrayLike = 1.0, origin_mm: ArrayLike = 0.0
    ) -> "Grid":
        """A grid whose array axes run along z, y and x. `spacing_mm` is in array order."""
        return cls(shape, affine_matrix(np.eye(3)[::-1] * np.asarray(spacing_mm), origin_mm))

    @cached_property
    def world_to_voxel(self) -> np.ndarray:
        return np.linalg.inv(self.voxel_to_world)

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.voxel_to_world[:3, :3], axis=0)

    @property
    def finest_spacing_mm(self) -> float:
        """The least spacing, not counting the thickness of a single slice."""
        return float(self.spacing_mm[np.array(self.shape) > 1].min())

    @property
    def axes(self) -> np.ndarray:
        """Unit world directions of the array axes, as columns."""
        return self.voxel_to_world[:3, :3] / self.spacing_mm

    @property
    def extent_mm(self) -> np.ndarray:
        return self.spacing_mm * self.shape

    @property
    def center_mm(self) -> np.ndarray:
        return self.to_world((np.array(self.shape) - 1) / 2)

    @property
    def corners_mm(self) -> np.ndarray:
        """The eight outer corners of the field of view."""
        return self.to_world(list(itertools.product(*[(-0.5, n - 0.5) for n in self.shape])))

    @property
    def voxel_count(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def is_flat(self) -> bool:
        return 1 in self.shape

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        return apply_matrix(self.voxel_to_world, indices)

    def to_voxel(self, points_mm: ArrayLike) -> np.ndarray:
        return apply_matrix(self.world_to_voxel, points_mm)

    def contains(self, points_mm: ArrayLike) -> np.ndarray:
        indices = self.to_voxel(points_mm)
        return np.all((indices >= -0.5) & (indices < np.array(self.shape) - 0.5), axis=-1)

    def points_mm(self) -> np.ndarray:
        """Every voxel's centre, of shape (*shape, 3)."""
        return self.to_world(np.moveaxis(np.indices(self.shape, dtype=float), 0, -1))

    def matches(self, other: "Grid") -> bool:
        """Whether both grids are the same, up to the rounding of file headers."""
        tolerance_mm = 1e-3 * self.spacing_mm.min()
        return self.shape == other.shape and np.allclose(
            self.corners_mm, other.corners_mm, rtol=0, atol=tolerance_mm
        )

    def resized(self, shape: Sequence[int] | np.ndarray) -> "Grid":
        """The same field of view, divided into another number of voxels."""
        step = np.array(self.shape) / np.array(shape)
        return Grid(
            as_shape(shape), self.voxel_to_world @ affine_matrix(np.diag(step), (step - 1) / 2)
        )

    def coarsened(self, spacing_mm: ArrayLike, min_size: int = 2) -> "Grid":
        """The same field of view at about `spacing_mm`; axes that are coarser stay as they are."""
        sizes = np.round(self.extent_mm / np.asarray(spacing_mm))
        return self.resized(np.minimum(np.maximum(sizes, min_size), self.shape))

    def region(self, start: ArrayLike, shape: Sequence[int] | np.ndarray) -> "Grid":
        """A box of this lattice, which may reach outside the grid."""
        return Grid(as_shape(shape), self.voxel_to_world @ affine_matrix(np.eye(3), start))

    def padded(self, voxels: ArrayLike) -> "Grid":
        """The grid with a margin on both sides of each axis. A flat grid stays flat."""
        margin = np.where(np.array(self.shape) > 1, voxels, 0)
        return self.region(-margin, self.shape + 2 * margin)
