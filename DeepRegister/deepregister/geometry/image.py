"""Images as they are read and written."""

from dataclasses import dataclass

import numpy as np

from .grid import Grid, affine_matrix, as_shape


@dataclass(frozen=True, eq=False)
class Image:
    """A 3D array of any pixel type, placed in the world.

    `dimension` is 2 for an image from a 2D file: it has one slice, at z = 0, and is written
    back as 2D.
    """

    voxels: np.ndarray
    grid: Grid
    dimension: int = 3

    def reoriented(self) -> "Image":
        """A view of the same voxels with the axes nearest to +z, +y, +x, a single slice first.

        Computing in this order makes results independent of how a file stores its axes.
        """
        axes = self.grid.axes[::-1]
        orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
        order = list(max(orders, key=lambda order: np.abs(np.diag(axes[:, order])).sum()))
        signs = np.where(np.diag(axes[:, order]) < 0, -1, 1)
        sign_of = dict(zip(order, signs, strict=True))
        order.sort(key=lambda axis: self.grid.shape[axis] > 1)
        flipped = tuple(axis for axis in range(3) if sign_of[axis] < 0)
        steps = np.diag([sign_of[axis] for axis in range(3)])[:, order]
        first = [self.grid.shape[axis] - 1 if axis in flipped else 0 for axis in range(3)]
        voxels = np.flip(self.voxels, flipped).transpose(order)
        grid = Grid(as_shape(voxels.shape), self.grid.voxel_to_world @ affine_matrix(steps, first))
        return Image(voxels, grid, self.dimension)
