"""Chooses the networks' grids from the scans, the time, the device and its memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..errors import InputError
from ..geometry.grid import Grid, Shape, as_shape
from ..networks.architectures import Architecture
from ..networks.preprocessing import MIN_SIZE, Preprocessing
from ..training.memory import Memory
from ..training.planning import CUDA_SPEEDUP, OUT_OF_SIGHT_RADII, in_levels
from .layout import Layout
from .placement import Template, spacing_for
from .settings import AtlasSettings

ANCHOR_MINUTES = 15.0  # on a CPU; the next three hold for that budget
LABELLED_BOX_VOXELS = 1_000_000
SCAN_VOXELS = 6_000_000
OVERVIEW_VOXELS = 70_000
PATCH_VOXELS = {"cpu": 44_000, "cuda": 900_000}
KEPT_BYTES = 10  # for each voxel of each scan: its value and its labels
STEP_BYTES = 2000, 100  # for each voxel of a patch: per unit of width, and per class


@dataclass(frozen=True)
class Planner:
    settings: AtlasSettings
    device: torch.device
    memory: Memory
    typical: Grid

    @staticmethod
    def typical_of(grids: Sequence[Grid], poses: Sequence[np.ndarray], template: Grid) -> Grid:
        """The median scan, along the template's axes."""
        spacings_mm, extents_mm = [], []
        for grid, pose in zip(grids, poses, strict=True):
            order = np.abs((pose[:3, :3] @ template.axes).T @ grid.axes).argmax(1)
            spacings_mm.append(grid.spacing_mm[order])
            extents_mm.append(grid.extent_mm[order])
        spacing_mm = np.median(spacings_mm, axis=0)
        shape = np.round(np.median(extents_mm, axis=0) / spacing_mm).clip(min=2)
        shape[0] = 1 if template.is_flat else shape[0]
        return Grid.axis_aligned(as_shape(shape), spacing_mm)

    def layout(self, template: Template, labelled_share: float, scans: int, classes: int) -> Layout:
        """`labelled_share` is how much of a scan the box around its labels fills."""
        settings, typical = self.settings, self.typical
        voxels = self._budget**0.5 * min(LABELLED_BOX_VOXELS / labelled_share, SCAN_VOXELS)
        fitting_mm = spacing_for(typical, 0.8 * self.memory.host_bytes / scans / KEPT_BYTES)
        if settings.spacing_mm and max(settings.spacing_mm, typical.finest_spacing_mm) < fitting_mm:
            raise InputError(
                f"spacing_mm {settings.spacing_mm:g} needs more memory than there is here; "
                f"{1.01 * fitting_mm:.3g} fits, and 0 chooses for you"
            )
        spacing_mm = settings.spacing_mm or max(spacing_for(typical, voxels), fitting_mm)
        grid = typical.coarsened(spacing_mm)
        step_bytes = STEP_BYTES[0] * settings.width + STEP_BYTES[1] * classes
        room_bytes = self.memory.gpu_bytes or 0.2 * self.memory.host_bytes
        patch_voxels = min(PATCH_VOXELS[self.device.type], room_bytes / step_bytes)
        deep = self.device.type == "cuda" and settings.recipe == "ours"
        strides = _strides(grid, 4 if deep else 3)
        patch = _patch(grid, np.prod(strides, axis=0), patch_voxels)
        return Layout(template, tuple(grid.spacing_mm.tolist()), strides, patch)

    def registration(self) -> tuple[Architecture, Preprocessing]:
        """That network sees whole scans, as coarsely as it must."""
        voxels = OVERVIEW_VOXELS * min(self._budget**0.5, 16)
        grid = self.typical.coarsened(spacing_for(self.typical, max(voxels, 4000)), MIN_SIZE)
        grid, strides = in_levels(grid)
        name = "pyramid" if self.settings.recipe == "ours" else "voxelmorph"
        depth_mm, height_mm, width_mm = grid.spacing_mm.tolist()
        spacing_mm = depth_mm, height_mm, width_mm
        return (
            Architecture(name, self.settings.width, name == "pyramid", strides),
            Preprocessing(grid.shape, grid.shape, spacing_mm, OUT_OF_SIGHT_RADII, 1.25),
        )

    @property
    def _budget(self) -> float:
        speed = CUDA_SPEEDUP if self.device.type == "cuda" else 1
        return self.settings.minutes / ANCHOR_MINUTES * speed


def _strides(grid: Grid, levels: int) -> tuple[Shape, ...]:
    """Each level halves the finest axes, so thick slices wait until the others have caught up."""
    spacing_mm, strides = np.where(np.array(grid.shape) > 1, grid.spacing_mm, np.inf), []
    for _ in range(levels):
        strides.append(as_shape(1 + (spacing_mm < 1.5 * spacing_mm.min())))
        spacing_mm = spacing_mm * strides[-1]
    return tuple(strides)


def _patch(grid: Grid, multiple: np.ndarray, voxels: float) -> Shape:
    """Shrinks whichever side is longest in millimetres."""
    least = np.where(multiple > 1, 2 * multiple, np.minimum(grid.shape, 8))
    shape = np.maximum(np.round(np.array(grid.shape) / multiple) * multiple, least)
    while shape.prod() > voxels and (shape > least).any():
        axis = (shape * grid.spacing_mm * (shape > least)).argmax()
        shape[axis] -= multiple[axis]
    return as_shape(shape)
