"""Tells from two roughly aligned images whether they show tissues with the same contrast."""

import numpy as np
import torch

from ..geometry.volume import Pair
from ..primitives import spatial_gradient

SAMPLED_VOXELS = (30_000, 150_000)  # the coarser scale still works under large motion
MAX_OPPOSED_OVER_CHANCE = 2.2  # same contrast gave up to 1.7; different contrast 3.3 or more
MIN_OPPOSED_SHARE = 0.03
# The mean of cos^4 over opposed directions, over the mean of sin^8, for unrelated edges.
CHANCE_RATIO = {2: (3 / 16) / (35 / 128), 3: (1 / 10) / (128 / 315)}


def share_contrast(pair: Pair, matrix: np.ndarray) -> bool:
    """Whether edges that coincide run from dark to bright the same way in both images.

    Misalignment leaves edges at random angles. Only another modality makes many of them parallel
    but opposed.
    """
    grid = pair.fixed.grid
    dimension = 2 if grid.is_flat else 3
    size_mm = np.prod(grid.extent_mm[np.array(grid.shape) > 1])
    for voxel_count in SAMPLED_VOXELS:
        # A power of two, so that the refinement finds these levels ready.
        finest_mm = grid.finest_spacing_mm
        octaves = round(np.log2((size_mm / voxel_count) ** (1 / dimension) / finest_mm))
        opposed, agreeing, crossing = _edge_angles(pair, matrix, finest_mm * 2 ** max(octaves, 0))
        by_chance = CHANCE_RATIO[dimension] * crossing
        if opposed > max(MAX_OPPOSED_OVER_CHANCE * by_chance, MIN_OPPOSED_SHARE * agreeing):
            return False
    return True


def _edge_angles(pair: Pair, matrix: np.ndarray, spacing_mm: float) -> list[float]:
    fixed = pair.fixed.coarsened(spacing_mm)
    moving = pair.moving.coarsened(spacing_mm).on_grid(fixed.grid, matrix)
    weight = pair.overlap(fixed.grid, matrix)[0]
    directions = []
    for volume in (fixed, moving):
        gradient = spatial_gradient(volume.values)[0]
        length = gradient.square().sum(dim=0).sqrt_().add_(1e-9)
        directions.append(gradient / length)
        weight = weight * length / (length + length.mean())
    cosine = (directions[0] * directions[1]).sum(dim=0)
    squares = cosine.clamp(max=0) ** 2, cosine.clamp(min=0) ** 2, (1 - cosine**2) ** 2
    return torch.stack([(weight * square**2).sum() for square in squares]).tolist()
