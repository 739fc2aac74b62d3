"""Random changes of pose, shape and contrast, so that a small cohort is not learnt by heart."""

import numpy as np
import torch

from ..geometry.grid import Grid, affine_matrix
from ..primitives import resize

LINEAR_DEVIATION = 0.03  # of each matrix entry: about 2° of turn and 3 % of stretch
SHIFT_DEVIATION = 0.02  # of the field of view
BEND_KNOTS = 7  # along the longest axis
BEND_DEVIATION = 0.13  # of the distance between knots
GAMMA_DEVIATION = 0.2
BIAS_DEVIATION = 0.12
MAX_NOISE = 0.05


def random_pose(grid: Grid, random: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """A 4x4 matrix near the identity, about the grid's centre. A flat grid keeps its plane."""
    free = np.array(grid.shape) > 1
    change = random.normal(0, strength * LINEAR_DEVIATION, (3, 3)) * np.outer(free, free)
    # Turning a thin slab as far as a cube would tip its ends out of the field of view.
    change *= np.minimum(1, grid.extent_mm[:, None] / grid.extent_mm)
    linear = np.eye(3) + grid.axes @ change @ np.linalg.inv(grid.axes)
    shift_mm = grid.axes @ (random.normal(0, strength * SHIFT_DEVIATION, 3) * free * grid.extent_mm)
    return affine_matrix(linear, grid.center_mm - linear @ grid.center_mm + shift_mm)


def random_bend(grid: Grid, random: np.random.Generator) -> torch.Tensor:
    """A smooth displacement field on the grid, in its voxels."""
    distance_mm, free = grid.extent_mm.max() / BEND_KNOTS, np.array(grid.shape) > 1
    knots = np.minimum(np.ceil(grid.extent_mm / distance_mm), grid.shape).astype(int)
    deviations = random.uniform(0, 2 * BEND_DEVIATION) * distance_mm / grid.spacing_mm * free
    bend = random.normal(size=(3, *knots)) * deviations[:, None, None, None]
    return resize(torch.from_numpy(bend).float(), grid.shape, cubic=True)


def random_contrast(image: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """As another scanner might show it: with its own gamma, bias field and noise."""
    log_bias = torch.from_numpy(random.normal(0, BIAS_DEVIATION, (1, 3, 3, 3))).float()
    gamma = float(random.lognormal(0, GAMMA_DEVIATION))
    shown = image.clamp(min=1e-6).log_().mul_(gamma).add_(resize(log_bias, image.shape[1:])).exp_()
    noise = torch.from_numpy(random.random(image.shape, np.float32)).sub_(0.5)
    return shown.add_(noise, alpha=12**0.5 * random.uniform(0, MAX_NOISE))
