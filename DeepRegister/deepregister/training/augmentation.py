"""Random changes of pose, so that a small cohort is not learnt by heart."""

import numpy as np

from ..geometry.grid import Grid, affine_matrix

LINEAR_DEVIATION = 0.03  # of each matrix entry: about 2° of turn and 3 % of stretch
SHIFT_DEVIATION = 0.02  # of the field of view


def random_pose(grid: Grid, random: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """A 4x4 matrix near the identity, about the grid's centre. A flat grid keeps its plane."""
    free = np.array(grid.shape) > 1
    change = random.normal(0, strength * LINEAR_DEVIATION, (3, 3)) * np.outer(free, free)
    # Turning a thin slab as far as a cube would tip its ends out of the field of view.
    change *= np.minimum(1, grid.extent_mm[:, None] / grid.extent_mm)
    linear = np.eye(3) + grid.axes @ change @ np.linalg.inv(grid.axes)
    shift_mm = grid.axes @ (random.normal(0, strength * SHIFT_DEVIATION, 3) * free * grid.extent_mm)
    return affine_matrix(linear, grid.center_mm - linear @ grid.center_mm + shift_mm)
