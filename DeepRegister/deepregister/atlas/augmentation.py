"""Random patches of a scan, in other poses, shapes and contrasts."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..geometry.grid import Grid, Shape, affine_matrix
from ..networks.flows import Lattice
from ..primitives import blur, resize

TURN_DEGREES = 7.0  # this and the next seven are standard deviations
ZOOM = 0.06
STRETCH = 0.05
BEND_VOXELS = 1.0
GAMMA = 0.2
BIAS = 0.1
CONTRAST = 0.12
BRIGHTNESS = 0.12
BEND_KNOTS_VOXELS = 10
NOISE = 0.15  # at most, of the scan's deviation
SHARPENING = -0.6, 1.2  # interpolation blurs, so the range leans the other way


def patch_map(
    grid: Grid, shape: Shape, center_voxels: np.ndarray, random: np.random.Generator | None
) -> np.ndarray:
    """From a patch's indices to those of `grid`; with `random`, turned and stretched."""
    linear = np.eye(3)
    if random:
        spacing_mm, extent_mm = grid.spacing_mm, grid.spacing_mm * shape
        # Turning a thin slab as far as a cube would tip its ends out of the field of view.
        thinness = np.minimum(np.roll(extent_mm, 1), np.roll(extent_mm, 2)) / extent_mm.max()
        evenness = spacing_mm.min() / np.maximum(np.roll(spacing_mm, 1), np.roll(spacing_mm, 2))
        free = np.minimum(1, 2 * np.minimum(thinness, evenness))
        turn = Rotation.from_rotvec(random.normal(0, TURN_DEGREES, 3) * free, degrees=True)
        scales = np.exp(random.normal(0, ZOOM) + random.normal(0, STRETCH, 3))
        linear = turn.as_matrix() * scales * spacing_mm / spacing_mm[:, None]
    if shape[0] == 1:
        linear[0] = linear[:, 0] = 1, 0, 0
    return affine_matrix(linear, center_voxels - linear @ (np.array(shape) - 1) / 2)


def mapped(matrix: np.ndarray, points: torch.Tensor) -> torch.Tensor:
    rows = points.new_tensor(matrix[:3])
    return torch.addmm(rows[:, 3], points, rows[:, :3].T)


def voxels(shape: Shape, device: torch.device | None = None) -> torch.Tensor:
    return Lattice(shape, (1, 1, 1), device or torch.device("cpu")).points


def bends(grid: Grid, shape: Shape, random: np.random.Generator) -> torch.Tensor:
    """Smooth (N, 3) displacements in voxels, as far in millimetres along each axis."""
    fineness = grid.finest_spacing_mm / grid.spacing_mm
    knots = np.minimum(shape, np.ceil(shape / fineness / BEND_KNOTS_VOXELS) + 1).astype(int)
    size = BEND_VOXELS * random.uniform(0, 2) * fineness * (np.array(shape) > 1)
    coarse = random.normal(size=(3, *knots)) * size[:, None, None, None]
    return resize(torch.tensor(coarse, dtype=torch.float32), shape, cubic=True).flatten(1).T


def restyled(
    image: torch.Tensor, grid: Grid, mean: float, deviation: float, random: np.random.Generator
) -> torch.Tensor:
    """An image from 0 to 1, standardised, as another scanner might have shown it."""
    gamma = float(random.lognormal(0, GAMMA))
    bias = torch.tensor(random.lognormal(0, BIAS, (1, 3, 3, 3)), dtype=torch.float32)
    image = (image / mean).clamp_(min=1e-4).log_().mul_(gamma).exp_()
    image = image.mul_(resize(bias, image.shape[1:])).sub_(1).mul_(mean / deviation / gamma)
    smooth = blur(image, 0.8 * grid.finest_spacing_mm / grid.spacing_mm)
    image = image.lerp_(smooth, -random.uniform(*SHARPENING))
    image = image.mul_(random.lognormal(0, CONTRAST)).add_(random.normal(0, BRIGHTNESS))
    noise = torch.from_numpy(random.random(image.shape, np.float32)).sub_(0.5)
    return image.add_(noise, alpha=12**0.5 * random.uniform(0, NOISE))
