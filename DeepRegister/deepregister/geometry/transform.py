"""Transforms map fixed points to moving points, in LPS millimetres."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..primitives import invert_displacement, sample
from .grid import Grid

if TYPE_CHECKING:
    import SimpleITK as sitk

FIELD_MARGIN_VOXELS = 2  # what cubic interpolation reads beyond the image
SLAB_VOXELS = 1 << 17  # keeps the points of a slab in the processor's cache


class Step(Protocol):
    """One link of a transform's chain."""

    def map_points(self, points_mm: np.ndarray) -> np.ndarray:
        """Map float64 points of shape (N, 3)."""

    def inverse(self) -> "Step": ...


@dataclass(frozen=True, eq=False)
class Affine:
    matrix: np.ndarray

    def map_points(self, points_mm: np.ndarray) -> np.ndarray:
        return _times(self.matrix, points_mm).numpy()

    def inverse(self) -> "Affine":
        return Affine(np.linalg.inv(self.matrix))


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """`p + field(p)`, interpolated linearly. Beyond the grid the edge's displacement goes on."""

    vectors_mm: np.ndarray  # float32, (3, *grid.shape); components x, y, z
    grid: Grid

    @classmethod
    def from_voxels(cls, vectors_voxels: torch.Tensor, grid: Grid) -> "DisplacementField":
        """From displacements along the grid's own axes, in voxels."""
        return cls(_mix(grid.voxel_to_world, vectors_voxels).cpu().numpy(), grid)

    @cached_property
    def vectors_voxels(self) -> torch.Tensor:
        return _mix(self.grid.world_to_voxel, torch.from_numpy(self.vectors_mm))

    def map_points(self, points_mm: np.ndarray) -> np.ndarray:
        indices = _times(self.grid.world_to_voxel, points_mm).float()
        return points_mm + sample(torch.from_numpy(self.vectors_mm), indices).numpy().T

    def inverse(self) -> "InverseField":
        return InverseField(self)


@dataclass(frozen=True, eq=False)
class InverseField:
    """A field's inverse, solved for each point, so that it is exact where a grid would blur it."""

    field: DisplacementField

    def map_points(self, points_mm: np.ndarray) -> np.ndarray:
        grid = self.field.grid
        targets = _times(grid.world_to_voxel, points_mm).float()
        steps = invert_displacement(self.field.vectors_voxels, targets) - targets
        to_mm = torch.tensor(grid.voxel_to_world[:3, :3].T)
        return torch.addmm(torch.from_numpy(points_mm), steps.double(), to_mm).numpy()

    def inverse(self) -> DisplacementField:
        return self.field


@dataclass(frozen=True, eq=False)
class Transform:
    """A chain of steps, applied to a fixed point from first to last. No steps is the identity.

    `dimension` is 2 between images from 2D files, so that the exported transform fits them.
    `guides_mm` holds the fixed points that steered it, on which no error may be reported.
    `stiffness` is the setting that made it, by which a correction tells whether that has changed.
    """

    steps: tuple[Step, ...] = ()
    dimension: int = 3
    guides_mm: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 3)))
    stiffness: str = "normal"

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, dimension: int = 3) -> "Transform":
        return cls((Affine(matrix),), dimension)

    @property
    def is_linear(self) -> bool:
        return all(isinstance(step, Affine) for step in self.steps)

    @property
    def matrix(self) -> np.ndarray:
        """The product of the affine steps: the whole transform if it is linear."""
        product = np.eye(4)
        for step in self.steps:
            if isinstance(step, Affine):
                product = step.matrix @ product
        return product

    @property
    def field(self) -> DisplacementField:
        """The field of a transform in the exported form."""
        field, _ = self.steps
        assert isinstance(field, DisplacementField)
        return field

    def then(self, later: "Transform") -> "Transform":
        """`later(self(p))`."""
        guides_mm = self.guides_mm
        if len(later.guides_mm):
            guides_mm = np.concatenate([guides_mm, self.inverse().map_points(later.guides_mm)])
        return Transform(self.steps + later.steps, min(self.dimension, later.dimension), guides_mm)

    def inverse(self) -> "Transform":
        steps = tuple(step.inverse() for step in reversed(self.steps))
        guides_mm = self.map_points(self.guides_mm) if len(self.guides_mm) else self.guides_mm
        return Transform(steps, self.dimension, guides_mm)

    def map_points(self, points_mm: ArrayLike) -> np.ndarray:
        """Map fixed points of shape (..., 3) to moving points."""
        points = np.array(points_mm, dtype=float, order="C")
        mapped = points.reshape(-1, 3)
        for step in self.steps:
            mapped = step.map_points(mapped)
        return mapped.reshape(points.shape)

    def displacements(self, grid: Grid) -> DisplacementField:
        """The whole transform as one field on `grid`."""
        vectors_mm = np.empty((3, *grid.shape), np.float32)
        for slices, points_mm in slabs(grid):
            vectors_mm[:, slices] = np.moveaxis(self.map_points(points_mm) - points_mm, -1, 0)
        return DisplacementField(vectors_mm, grid)

    def residual_field(self, grid: Grid) -> DisplacementField:
        """The field on `grid` for which the transform is `matrix(p + field(p))`."""
        return self.then(Transform.from_matrix(self.matrix).inverse()).displacements(grid)

    def collapsed(self, grid: Grid) -> "Transform":
        """The exported form: one affine, or `affine(p + field(p))` with the field on `grid`."""
        affine = Transform.from_matrix(self.matrix, self.dimension)
        if self.is_linear:
            return affine
        return Transform((self.residual_field(grid),)).then(affine)

    def to_sitk(self) -> "sitk.Transform":
        """The same transform for SimpleITK."""
        from ..files.transforms import transform_to_sitk

        return transform_to_sitk(self)


def slabs(grid: Grid) -> Iterator[tuple[slice, np.ndarray]]:
    """The grid's world points, a few slices at a time, so that memory does not grow with it."""
    depth, height, width = grid.shape
    thickness = min(depth, max(1, SLAB_VOXELS // (height * width)))
    first_points_mm = grid.region((0, 0, 0), (thickness, height, width)).points_mm()
    for start in range(0, depth, thickness):
        stop = min(start + thickness, depth)
        shift_mm = start * grid.voxel_to_world[:3, 0]
        yield slice(start, stop), first_points_mm[: stop - start] + shift_mm


def _times(matrix: np.ndarray, points: np.ndarray) -> torch.Tensor:
    """By torch, since the threads of numpy's BLAS would fight those of the kernels in between."""
    rows = torch.tensor(matrix[:3], dtype=torch.float64)
    return torch.addmm(rows[:, 3], torch.from_numpy(points), rows[:, :3].T)


def _mix(matrix: np.ndarray, vectors: torch.Tensor) -> torch.Tensor:
    linear = torch.as_tensor(matrix[:3, :3], dtype=vectors.dtype, device=vectors.device)
    return (linear @ vectors.reshape(3, -1)).reshape(vectors.shape)
