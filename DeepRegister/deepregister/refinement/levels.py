"""The pyramid: which grids the refinement runs on, and the images on each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.volume import Pair, Volume
from ..primitives import resize, warp
from ..similarity.measure import Measure

MAX_LEVEL_VOXELS = 20_000_000  # bounds time and memory; larger scans are matched a little coarser
COARSEST_LENGTH_VOXELS = 18  # on a smaller grid the organs merge, and matching them misleads
MIN_AXIS_VOXELS = 4


@dataclass(frozen=True)
class Level:
    """Images are compared on `grid`; the field lives on `field_grid`.

    The two differ on the finest level alone. Steps are smooth, so a field of half the resolution
    loses next to nothing there, and is eight times cheaper to update, test and store.
    """

    spacing_mm: float
    grid: Grid
    field_grid: Grid

    @property
    def voxels_per_step(self) -> np.ndarray:
        """For each axis, the voxels of `grid` in the length of its finest axis' voxel."""
        return self.grid.finest_spacing_mm / self.grid.spacing_mm * (np.array(self.grid.shape) > 1)

    @property
    def field_scale(self) -> np.ndarray:
        """For each axis, the voxels of `grid` in one of `field_grid`."""
        return self.field_grid.spacing_mm / self.grid.spacing_mm

    def field_on_images(self, field: torch.Tensor) -> torch.Tensor:
        return regridded(field, self.field_grid, self.grid)


def plan_levels(fixed: Grid, moving: Grid) -> list[Level]:
    """Coarse to fine. The finest axes shrink first, so that voxels tend to cubes."""
    spacing_mm = fixed.finest_spacing_mm
    if moving.finest_spacing_mm > 1.5 * spacing_mm:  # detail that only one image has cannot match
        spacing_mm = moving.finest_spacing_mm / 1.5
    while fixed.coarsened(spacing_mm).voxel_count > MAX_LEVEL_VOXELS:
        spacing_mm *= 1.05
    grids = [fixed.coarsened(spacing_mm * 2**index, MIN_AXIS_VOXELS) for index in range(12)]
    levels = [Level(spacing_mm, grids[0], grids[1])]
    for index, grid in enumerate(grids[1:], 1):
        if max(grid.shape) >= COARSEST_LENGTH_VOXELS:
            levels.append(Level(spacing_mm * 2**index, grid, grid))
    return levels[::-1]


def regridded(field: torch.Tensor, old: Grid, new: Grid, cubic: bool = False) -> torch.Tensor:
    """A field in voxels of `old`, on and in voxels of `new`, which has the same field of view."""
    if old.shape == new.shape:
        return field
    scaled = torch.empty_like(field)
    for axis in range(3):
        torch.mul(field[axis], new.shape[axis] / old.shape[axis], out=scaled[axis])
    return resize(scaled, new.shape, cubic)


class LevelImages:
    """Both images on one level, aligned by the field `start` and then the linear `matrix`."""

    def __init__(self, pair: Pair, level: Level, matrix: np.ndarray, start: torch.Tensor) -> None:
        self.level, self.matrix, self.start = level, matrix, start
        self.is_masked = bool(pair.fixed_mask or pair.moving_mask)
        self.fixed = pair.fixed.resized(level.grid.shape).values
        self.weight = pair.overlap(level.grid, matrix, level.field_on_images(start))
        scale = abs(np.linalg.det(matrix[:3, :3])) ** (1 / (2 if level.grid.is_flat else 3))
        grid = pair.moving.grid.coarsened(level.spacing_mm * scale, MIN_AXIS_VOXELS)
        if grid.voxel_count > 0.7 * pair.moving.grid.voxel_count:  # not worth another interpolation
            grid = pair.moving.grid
        self.moving = pair.moving.resized(grid.shape)

    @cached_property
    def warped(self) -> torch.Tensor:
        """The moving image's intensities under `start`."""
        return self.warping(self.moving)(self.start)

    def moving_features(self, kind: type[Measure]) -> Volume:
        moving, grid = self.moving, self.moving.grid
        if kind.features_depend_on_pose:
            aligned = self.level.grid.padded(np.array(self.level.grid.shape) // 10 + 1)
            grid = Grid(aligned.shape, self.matrix @ aligned.voxel_to_world)
            moving = moving.on_grid(grid)
        return Volume(kind.features(moving.values), grid)

    def warping(self, moving: Volume) -> Callable[[torch.Tensor], torch.Tensor]:
        """From a field to `moving` on the level's grid. The function keeps no other image alive."""
        level = self.level
        index_map = moving.grid.world_to_voxel @ self.matrix @ level.grid.voxel_to_world
        return lambda field: warp(
            moving.values, index_map, level.grid.shape, level.field_on_images(field)
        )
