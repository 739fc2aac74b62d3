"""How a pair of scans becomes a network's input: the same code in training and in use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..geometry.grid import Grid, Shape, affine_matrix, as_shape
from ..geometry.transform import Transform
from ..geometry.volume import Volume
from ..primitives import resize, warp

MAX_ZOOM = 1.5  # how far a voxel's size may differ from the training scans' typical one
MIN_SIZE = 4


@dataclass(frozen=True)
class Preprocessing:
    """Derived from the training scans and stored in the model.

    The network sees the fixed image's field of view in `shape` voxels, which for a typical
    training scan are `spacing_mm` apart. Images are resampled, and the loss is taken, on the
    finer `detail_shape`. Intensities arrive scaled by `preparation.normalized`.
    """

    shape: Shape
    detail_shape: Shape
    spacing_mm: tuple[float, float, float]
    reach: float  # centroids further apart than this many object radii are brought together
    oversampling: float = 3.0  # scans are kept this much finer than the network's grid
    patch_shape: Shape | None = None  # what a training step saw, if `shape` was too much for it

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Preprocessing":
        shapes = as_shape(stored["shape"]), as_shape(stored["detail_shape"])
        depth_mm, height_mm, width_mm = stored["spacing_mm"]
        oversampling = float(stored.get("oversampling", cls.oversampling))
        patch_shape = as_shape(stored["patch_shape"]) if stored.get("patch_shape") else None
        spacing_mm = depth_mm, height_mm, width_mm
        return cls(*shapes, spacing_mm, float(stored["reach"]), oversampling, patch_shape)

    @property
    def is_flat(self) -> bool:
        return self.shape[0] == 1

    @property
    def kept_spacing_mm(self) -> float:
        return min(self.spacing_mm[1:] if self.is_flat else self.spacing_mm) / self.oversampling

    def shrunk(self, volume: Volume) -> Volume:
        """The scan without the detail that the network will not see."""
        return volume.coarsened(self.kept_spacing_mm)

    def shape_for(self, grid: Grid, max_voxels: int) -> Shape:
        """`shape`, unless the field of view is far from the training scans' in size."""
        sizes = grid.extent_mm / self.spacing_mm
        sizes = np.clip(self.shape, sizes / MAX_ZOOM, sizes * MAX_ZOOM)
        sizes = sizes.clip(min=np.minimum(self.shape, MIN_SIZE))
        if grid.is_flat:
            sizes[0] = self.shape[0]
        while sizes.prod() > max(max_voxels, np.prod(self.shape)):
            sizes[sizes > 2 * MIN_SIZE] *= 0.95
        return as_shape(sizes.round())

    def detail_grid(self, grid: Grid) -> Grid:
        return grid.resized(np.round(np.array(grid.shape) * self.detail_shape / self.shape))

    def start(self, fixed: "Mass", moving: "Mass") -> np.ndarray:
        """The 4x4 pose to begin from where only the headers are known."""
        shift_mm = moving.centroid_mm - fixed.centroid_mm
        return affine_matrix(np.eye(3), shift_mm * (fixed.distance_radii(moving) > self.reach))


@dataclass(frozen=True, eq=False)
class Mass:
    """Where a scan's intensity lies: its centroid and its radius of gyration."""

    centroid_mm: np.ndarray
    radius_mm: float

    @classmethod
    def of(cls, volume: Volume) -> "Mass":
        means, variances = [], []
        for others in ((1, 2), (0, 2), (0, 1)):
            profile = volume.values[0].sum(others).cpu().numpy().astype(float) + 1e-12
            positions = np.arange(len(profile))
            means.append(np.average(positions, weights=profile))
            variances.append(np.average((positions - means[-1]) ** 2, weights=profile))
        spacing_mm = volume.grid.spacing_mm
        radius_mm = max(np.sqrt(variances @ spacing_mm**2), spacing_mm.min())
        return cls(volume.grid.to_world(means), float(radius_mm))

    def distance_radii(self, other: "Mass") -> float:
        distance_mm = np.linalg.norm(other.centroid_mm - self.centroid_mm)
        return float(distance_mm / max(self.radius_mm, other.radius_mm))


def index_map(volume: Volume, matrix: np.ndarray, grid: Grid) -> np.ndarray:
    """From the indices of `grid`, through the world's `matrix`, to the indices of `volume`."""
    indices = volume.grid.world_to_voxel @ matrix @ grid.voxel_to_world
    if volume.grid.is_flat:
        indices[0] = 0  # a slice stands for every plane parallel to it
    return indices


def seen_on(
    grid: Grid, volume: Volume, transform: Transform, fill: float | None = 0.0
) -> torch.Tensor:
    """`volume(transform(p))` on `grid`. Outside it is `fill`, or else the nearest edge's value."""
    matrix, field = transform.matrix, None
    if not transform.is_linear:
        matrix = np.eye(4)
        field = transform.displacements(grid).vectors_voxels.to(volume.values.device)
    return warp(volume.values, index_map(volume, matrix, grid), grid.shape, field, fill)


def network_input(fixed: torch.Tensor, moving: torch.Tensor, shape: Shape) -> torch.Tensor:
    """Two channels in `shape` voxels, from the two images on the detail grid."""
    return resize(torch.cat([fixed, moving]), shape)
