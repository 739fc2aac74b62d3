"""Carries images and label maps through a transform, in one interpolation."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from numba import prange

from ..primitives import warp
from ..primitives.dispatch import kernel
from .grid import Grid
from .image import Image
from .transform import Affine, DisplacementField, Transform
from .volume import Volume

SLAB_VOXELS = 1 << 21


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
    for slices, to_world, field in fields_by_slab(transform, grid):
        index_map, slab = image.grid.world_to_voxel @ to_world, out[slices]
        if linear:
            volume = torch.from_numpy(voxels)[None]
            edge_or_fill = None if np.isnan(fill) else fill
            slab[:] = warp(volume, index_map, slab.shape, field, edge_or_fill)[0].numpy()
        if not linear or np.isnan(fill):
            places = np.empty(slab.shape, np.int64)
            steps = torch.empty(0, 0, 0, 0) if field is None else field
            _nearest_places(index_map, steps, np.array(voxels.shape), places)
            if not linear:
                voxels.take(places, out=slab, mode="clip")
            np.putmask(slab, places < 0, np.array(fill).astype(slab.dtype))
    return Image(out, grid, image.dimension)


def fields_by_slab(
    transform: Transform, grid: Grid, margin: int = 0
) -> Iterator[tuple[slice, np.ndarray, torch.Tensor | None]]:
    """The transform as `matrix @ (i + field[i])` for the indices `i` of one slab after another.

    Slabs keep memory from growing with the grid. Each reaches `margin` slices into its neighbours.
    """
    steps, outer = list(transform.steps), np.eye(4)
    while steps and isinstance(last := steps[-1], Affine):
        outer = outer @ last.matrix
        steps.pop()
    coarse = None
    if len(steps) == 1 and isinstance(only := steps[0], DisplacementField):
        # Units are changed before the interpolation, where there are fewer vectors.
        coarse = Volume(DisplacementField(only.vectors_mm, grid).vectors_voxels, only.grid)
    depth, height, width = grid.shape
    thickness = max(8 * margin, 1, SLAB_VOXELS // (height * width))
    for start in range(0, depth, thickness):
        first, stop = max(start - margin, 0), min(start + thickness + margin, depth)
        slab, field = grid.region((first, 0, 0), (stop - first, height, width)), None
        if coarse is not None:
            field = coarse.on_grid(slab).values
        elif steps:
            field = Transform(tuple(steps)).displacements(slab).vectors_voxels
        yield slice(first, stop), outer @ slab.voxel_to_world, field


@kernel
def _nearest_places(
    index_map: np.ndarray, field: np.ndarray, shape: np.ndarray, out: np.ndarray
) -> None:
    """The flat index of the nearest voxel, or -1 outside; one kernel serves all pixel types."""
    depth, height, width = out.shape
    for row in prange(depth * height):
        z, y = divmod(np.int64(row), height)
        for x in range(width):
            k, j, i = float(z), float(y), float(x)
            if len(field):
                k, j, i = k + field[0, z, y, x], j + field[1, z, y, x], i + field[2, z, y, x]
            place, inside = 0, True
            for axis in range(3):
                along = index_map[axis, 0] * k + index_map[axis, 1] * j + index_map[axis, 2] * i
                along += index_map[axis, 3] + 0.5
                inside &= 0 <= along < shape[axis]
                place = place * shape[axis] + np.int64(along)
            out[z, y, x] = place if inside else -1
