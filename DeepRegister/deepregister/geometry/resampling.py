"""Carries images and label maps through a transform, in one interpolation."""

from typing import Literal

import numpy as np
import torch

from ..primitives import sample
from .grid import Grid
from .image import Image
from .transform import Transform, slabs


def resample(
    image: Image,
    transform: Transform,
    grid: Grid,
    interpolation: Literal["linear", "nearest"] = "linear",
    fill: float = 0.0,
) -> Image:
    """`image(transform(p))` for each point of `grid`, and `fill` outside the image.

    Nearest-neighbour keeps the pixel type; linear interpolation gives float32.
    """
    linear = interpolation == "linear"
    voxels = np.require(image.voxels, np.float32 if linear else None, ["C", "W"])
    out = np.empty(grid.shape, voxels.dtype)
    to_indices = transform.then(Transform.from_matrix(image.grid.world_to_voxel))
    for slices, points_mm in slabs(grid):
        indices = to_indices.map_points(points_mm).reshape(-1, 3)
        z, y, x = np.floor(indices.T + 0.5).astype(np.intp, order="C")
        depth, height, width = voxels.shape
        inside = (z >= 0) & (z < depth) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        if linear:
            values = sample(torch.from_numpy(voxels)[None], torch.from_numpy(indices))[0].numpy()
        else:
            values = voxels.take((z * height + y) * width + x, mode="clip")
        values[~inside] = fill
        out[slices] = values.reshape(points_mm.shape[:3])
    return Image(out, grid, image.dimension)
