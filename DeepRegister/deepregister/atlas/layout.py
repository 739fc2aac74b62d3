"""How the segmentation network sees a scan: upright, at one voxel size, in patches."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import polar
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from ..geometry.grid import Grid, Shape, affine_matrix, as_shape
from ..geometry.volume import Volume
from .placement import Template, check_kind

MAX_TILT_DEGREES = 25.0  # up to here a scan keeps its own axes, and is spared an interpolation
SPACING_TOLERANCE = 0.05
THICK_SLICE_RATIO = 2.5


@dataclass(frozen=True, eq=False)
class Upright:
    """A scan with its axes along the template's. Its grid lies in the scan's own world."""

    volume: Volume
    pose: np.ndarray
    mean: float
    deviation: float

    @property
    def grid(self) -> Grid:
        return self.volume.grid

    def standardized(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean) / self.deviation


@dataclass(frozen=True, eq=False)
class Layout:
    template: Template
    spacing_mm: tuple[float, ...]
    strides: tuple[Shape, ...]
    patch: Shape

    @property
    def is_flat(self) -> bool:
        return self.template.volume.grid.is_flat

    @property
    def multiple(self) -> np.ndarray:
        return np.prod(self.strides, axis=0)

    def check(self, grid: Grid, name: str) -> None:
        check_kind(grid, self.template.volume.grid, name)

    def upright(self, scan: Volume, pose: np.ndarray) -> Upright:
        grid = self._upright_grid(scan.grid, pose)
        along = np.abs(scan.grid.axes.T @ grid.axes).argmax(1)
        volume = scan.coarsened(grid.spacing_mm[along]).on_grid(grid)
        return Upright(volume, pose, *_moments(volume))

    def known_upright(self, scan: Volume, pose: np.ndarray) -> Upright:
        """A wider view than the training scans' is cropped, and standardised as if it were one."""
        known = self.template.known_part(scan, pose)
        upright = self.upright(known, pose)
        if known is scan:
            return upright
        usual = upright.volume.on_grid(self.template.volume.grid, pose)
        return Upright(upright.volume, pose, *_moments(usual))

    def places(self, pose: np.ndarray, voxel_to_world: np.ndarray) -> torch.Tensor:
        """The 3x4 matrix from voxels of a scan to the template's field of view, from -1 to 1."""
        halves = self.template.volume.grid.resized((2, 2, 2))
        matrix = (halves.world_to_voxel @ np.linalg.inv(pose) @ voxel_to_world)[:3]
        matrix[:, 3] -= 0.5
        if self.is_flat:
            matrix[0] = 0
        return torch.tensor(matrix, dtype=torch.float32)

    def _upright_grid(self, grid: Grid, pose: np.ndarray) -> Grid:
        wanted = polar(pose[:3, :3] @ self.template.volume.grid.axes)[0]
        spacing_mm = np.array(self.spacing_mm)
        if not self.is_flat and all(map(_has_thick_slices, (grid.spacing_mm, spacing_mm))):
            # Tilting such a stack would blur it, and a tilt found from it is seldom right.
            thick, normal = spacing_mm.argmax(), grid.axes[:, grid.spacing_mm.argmax()]
            normal = normal * np.copysign(1, normal @ wanted[:, thick])
            wanted = Rotation.align_vectors([normal], [wanted[:, thick]])[0].as_matrix() @ wanted
        cosines = wanted.T @ grid.axes
        order = linear_sum_assignment(np.abs(cosines), maximize=True)[1]
        nearest = cosines[range(3), order]
        own_mm = grid.spacing_mm[order]
        if np.abs(nearest).min() > np.cos(np.radians(MAX_TILT_DEGREES)):
            axes, extent_mm = grid.axes[:, order] * np.sign(nearest), grid.extent_mm[order]
            alike = np.abs(own_mm / spacing_mm - 1) < SPACING_TOLERANCE
            spacing_mm = np.where(alike, own_mm, spacing_mm)
        else:
            axes, extent_mm = wanted, np.ptp(grid.corners_mm @ wanted, axis=0)
        shape = np.maximum(np.round(extent_mm / spacing_mm), 2)
        if self.is_flat:
            shape[0] = 1
        steps = axes * extent_mm / shape
        return Grid(as_shape(shape), affine_matrix(steps, grid.center_mm - steps @ (shape - 1) / 2))


def _has_thick_slices(spacing_mm: np.ndarray) -> bool:
    return bool(spacing_mm.max() > THICK_SLICE_RATIO * np.median(spacing_mm))


def _moments(volume: Volume) -> tuple[float, float]:
    deviation, mean = torch.std_mean(volume.values)
    return float(mean), max(float(deviation), 1e-3)
