"""Images as the stages compute on them."""

from dataclasses import dataclass, field

import numpy as np
import torch

from ..primitives import resize, warp
from .grid import Grid, Shape


@dataclass(frozen=True, eq=False)
class Volume:
    """A float32 tensor of shape (channels, *grid.shape), on the device that computes."""

    values: torch.Tensor
    grid: Grid
    _smaller: dict[Shape, "Volume"] = field(default_factory=dict, repr=False)

    def coarsened(self, spacing_mm: float | np.ndarray) -> "Volume":
        """The volume at about `spacing_mm`, without aliasing. See `Grid.coarsened`."""
        return self.resized(self.grid.coarsened(spacing_mm).shape)

    def resized(self, shape: Shape) -> "Volume":
        """The same field of view in `shape` voxels. Remembered, as stages share pyramid levels."""
        if shape == self.grid.shape:
            return self
        if shape not in self._smaller:
            self._smaller[shape] = Volume(resize(self.values, shape), self.grid.resized(shape))
        return self._smaller[shape]

    def on_grid(
        self, grid: Grid, matrix: np.ndarray | None = None, fill: float | None = None
    ) -> "Volume":
        """Interpolate on `grid`, whose world points the 4x4 `matrix` maps into this volume's.

        Outside the field of view the result is `fill`, or else the nearest edge value.
        """
        to_world = grid.voxel_to_world if matrix is None else matrix @ grid.voxel_to_world
        index_map = self.grid.world_to_voxel @ to_world
        return Volume(warp(self.values, index_map, grid.shape, fill=fill), grid)


@dataclass(frozen=True, eq=False)
class Pair:
    """The two scans, with intensities scaled to 0..1, and their masks (0 or 1, same grids)."""

    fixed: Volume
    moving: Volume
    fixed_mask: Volume | None = None
    moving_mask: Volume | None = None

    def overlap(
        self, grid: Grid, matrix: np.ndarray, field: torch.Tensor | None = None
    ) -> torch.Tensor:
        """1 where a voxel lies within both scans and both masks, under `matrix(p + field(p))`.

        `grid` spans the fixed image, and `field` is in its voxels.
        """
        if self.moving_mask is None:
            one = torch.ones_like(self.moving.values[:, :1, :1, :1])
            inside = Volume(one, self.moving.grid.resized((1, 1, 1)))
        else:
            inside = self.moving_mask.coarsened(grid.finest_spacing_mm)
        index_map = inside.grid.world_to_voxel @ matrix @ grid.voxel_to_world
        weight = warp(inside.values, index_map, grid.shape, field, fill=0.0)
        if self.fixed_mask is not None:
            weight *= self.fixed_mask.resized(grid.shape).values
        return weight
