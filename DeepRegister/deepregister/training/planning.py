"""Chooses the network's size and its preprocessing from the scans, the device and the time."""

from collections.abc import Sequence

import numpy as np
import torch

from ..geometry.grid import Grid, as_shape
from ..networks.architectures import Architecture
from ..networks.preprocessing import MIN_SIZE, Mass, Preprocessing
from .settings import TrainingSettings

# A step costs about width² times voxels. Both grow with the budget, so that the number of steps,
# which matters most, stays near 15,000. The anchor is a quarter of an hour on two CPU cores.
ANCHOR_MINUTES = 15.0
ANCHOR_WIDTH = 0.25
ANCHOR_VOXELS = 2500
CUDA_SPEEDUP = 250  # assumed, not measured
DETAIL = 2  # the loss looks this much closer than the network, where the scans allow
HEADERS_SUFFICE_RADII = 0.5
OUT_OF_SIGHT_RADII = 1.5


def plan_architecture(settings: TrainingSettings, device: torch.device) -> Architecture:
    eighths = round(8 * ANCHOR_WIDTH * _budget(settings, device) ** 0.25)
    width = settings.width or min(max(eighths, 1), 8) / 8
    return Architecture(settings.architecture, width, settings.affine_head)


def plan_preprocessing(
    grids: Sequence[Grid], settings: TrainingSettings, device: torch.device
) -> Preprocessing:
    """For fixed images like `grids`, which are in the engine's axis order."""
    native = as_shape(np.median([grid.shape for grid in grids], axis=0).round())
    extent_mm = np.median([grid.extent_mm for grid in grids], axis=0)
    typical = Grid.axis_aligned(native, extent_mm / native)
    if settings.spacing_mm:
        grid = typical.coarsened(settings.spacing_mm, MIN_SIZE)
    else:
        max_voxels = max(1000, ANCHOR_VOXELS * _budget(settings, device) ** 0.5)
        grid, spacing_mm = typical, typical.spacing_mm.min()
        while grid.voxel_count > max_voxels:
            spacing_mm *= 1.01
            grid = typical.coarsened(spacing_mm, MIN_SIZE)
    detail_shape = as_shape(np.minimum(DETAIL * np.array(grid.shape), native))
    depth_mm, height_mm, width_mm = grid.spacing_mm.tolist()
    return Preprocessing(
        grid.shape, detail_shape, (depth_mm, height_mm, width_mm), OUT_OF_SIGHT_RADII
    )


def plan_reach(pairs: Sequence[tuple[Mass, Mass]]) -> float:
    """0 where the headers often put scans apart, so that every pair starts from its centroids."""
    distances_radii = [fixed.distance_radii(moving) for fixed, moving in pairs]
    return OUT_OF_SIGHT_RADII if np.quantile(distances_radii, 0.9) < HEADERS_SUFFICE_RADII else 0.0


def _budget(settings: TrainingSettings, device: torch.device) -> float:
    return settings.minutes / ANCHOR_MINUTES * (CUDA_SPEEDUP if device.type == "cuda" else 1)
