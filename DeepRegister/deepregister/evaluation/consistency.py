"""Inverse consistency: how far a point ends from home, by one transform there and another back."""

from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Transform, slabs
from ..geometry.volume import Volume

MAX_SAMPLED_VOXELS = 2_000_000
LEAST_MM = 1e-6  # keeps 0 for where nothing was compared


@dataclass(frozen=True)
class ConsistencySummary:
    """Over the voxels that were compared. The distances are None if there are none."""

    mean_mm: float | None
    p95_mm: float | None
    max_mm: float | None
    reverse_succeeded: bool


@dataclass(frozen=True, eq=False)
class Consistency:
    """`map` is in millimetres, on the fixed image's grid, and 0 where nothing was compared."""

    map: Image
    summary: ConsistencySummary

    @classmethod
    def of(cls, distances: Image, reverse_succeeded: bool = True) -> "Consistency":
        found = distances.voxels[distances.voxels > 0]
        if not found.size:
            return cls(distances, ConsistencySummary(None, None, None, reverse_succeeded))
        mean_mm, p95_mm = float(found.mean(dtype=float)), float(np.percentile(found, 95))
        return cls(
            distances, ConsistencySummary(mean_mm, p95_mm, float(found.max()), reverse_succeeded)
        )


def round_trip_map(
    forward: Transform, reverse: Transform, fixed: Grid, moving: Grid, region: Volume
) -> Image:
    """For the fixed voxels that lie in `region`, which is 0 or 1, and land in the moving image."""
    grid, spacing_mm = fixed, fixed.finest_spacing_mm
    while grid.voxel_count > MAX_SAMPLED_VOXELS:  # the fields are no finer than that
        spacing_mm *= 1.1
        grid = fixed.coarsened(spacing_mm)
    distances_mm, lands = np.empty((2, 1, *grid.shape), np.float32)
    for slices, points_mm in slabs(grid):
        there_mm = forward.map_points(points_mm)
        distances_mm[0, slices] = np.linalg.norm(reverse.map_points(there_mm) - points_mm, axis=-1)
        lands[0, slices] = moving.contains(there_mm)
    compared = region.on_grid(grid).values.cpu() * torch.from_numpy(lands)
    values, shares = (
        Volume(each, grid).on_grid(fixed).values[0]
        for each in (torch.from_numpy(distances_mm), compared)
    )
    return Image(values.clamp_(min=LEAST_MM).mul_(shares > 0.5).numpy(), fixed, forward.dimension)
