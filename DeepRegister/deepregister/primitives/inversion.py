"""Solves `p + field(p) = target` by Newton's method, halving steps that overshoot."""

import numpy as np
import torch
from numba import prange

from .derivatives import triple_product
from .dispatch import empty, fused, inline, kernel, serial
from .sampling import sample

TOLERANCE_VOXELS = 1e-3
MAX_EVALUATIONS = 80
MAX_STEP_VOXELS = 2.0  # the slope of one cell says little about cells farther away
MIN_DETERMINANT = 1e-4
BLOCK_POINTS = 512

Vector = tuple[float, float, float]


@inline
def _cell(position: float, size: int) -> tuple[int, float, float]:
    """The cell, the fraction within it, and 0 outside the grid, where the field has no slope."""
    clamped = min(position, size - 1.0) if position > 0 else 0.0
    cell = min(int(clamped), max(size - 2, 0))
    return cell, clamped - cell, 1.0 if clamped == position else 0.0


@inline
def _value_and_slopes(
    values: np.ndarray, at: int, strides: tuple[int, int, int], fractions: Vector
) -> tuple[float, float, float, float]:
    (dz, dy, dx), (fz, fy, fx) = strides, fractions
    a, b, c, d = values[at], values[at + dy], values[at + dz], values[at + dz + dy]
    ax, bx = values[at + dx] - a, values[at + dy + dx] - b
    cx, ex = values[at + dz + dx] - c, values[at + dz + dy + dx] - d
    near_y, far_y = b - a + fx * (bx - ax), d - c + fx * (ex - cx)
    near, far = a + fx * ax + fy * near_y, c + fx * cx + fy * far_y
    near_x, far_x = ax + fy * (bx - ax), cx + fy * (ex - cx)
    slope_y, slope_x = near_y + fz * (far_y - near_y), near_x + fz * (far_x - near_x)
    return near + fz * (far - near), far - near, slope_y, slope_x


@inline
def _determinant(a: Vector, b: Vector, c: Vector) -> float:
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )


@serial
def _solve_block(field: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    _, depth, height, width = field.shape
    u, v, w = field[0].ravel(), field[1].ravel(), field[2].ravel()
    strides = (
        np.uint64(height * width * (depth > 1)),
        np.uint64(width * (height > 1)),
        np.uint64(width > 1),
    )
    z = y = x = 0.0
    previous = (np.inf, np.inf, np.inf)
    for n in range(len(targets)):
        tz, ty, tx = targets[n, 0] + 0.0, targets[n, 1] + 0.0, targets[n, 2] + 0.0  # as float64
        if abs(tz - previous[0]) + abs(ty - previous[1]) + abs(tx - previous[2]) < 3:
            sz, sy, sx = tz - previous[0], ty - previous[1], tx - previous[2]  # a near neighbour's
        else:
            z, y, x, sz, sy, sx = tz, ty, tx, 0.0, 0.0, 0.0
        previous = (tz, ty, tx)
        best = np.inf
        for _ in range(MAX_EVALUATIONS):
            pz, py, px = z + sz, y + sy, x + sx
            cz, fz, gz = _cell(pz, depth)
            cy, fy, gy = _cell(py, height)
            cx, fx, gx = _cell(px, width)
            at = np.uint64((cz * height + cy) * width + cx)
            a = _value_and_slopes(u, at, strides, (fz, fy, fx))
            b = _value_and_slopes(v, at, strides, (fz, fy, fx))
            c = _value_and_slopes(w, at, strides, (fz, fy, fx))
            miss = (tz - pz - a[0], ty - py - b[0], tx - px - c[0])
            distance = np.sqrt(miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2)
            # A step that has shrunk to nothing is stuck at a cell's wall, and must cross it.
            if distance >= best and abs(sz) + abs(sy) + abs(sx) > 0.05:
                sz, sy, sx = sz / 2, sy / 2, sx / 2
                continue
            z, y, x, best = pz, py, px, distance
            if distance < TOLERANCE_VOXELS:
                break
            along_z = (1 + gz * a[1], gz * b[1], gz * c[1])
            along_y = (gy * a[2], 1 + gy * b[2], gy * c[2])
            along_x = (gx * a[3], gx * b[3], 1 + gx * c[3])
            determinant = _determinant(along_z, along_y, along_x)
            sz, sy, sx = miss
            if determinant > MIN_DETERMINANT:
                sz = _determinant(miss, along_y, along_x) / determinant
                sy = _determinant(along_z, miss, along_x) / determinant
                sx = _determinant(along_z, along_y, miss) / determinant
            length, limit = np.sqrt(sz**2 + sy**2 + sx**2), max(MAX_STEP_VOXELS, distance)
            if length > limit:
                sz, sy, sx = sz * limit / length, sy * limit / length, sx * limit / length
        out[n, 0], out[n, 1], out[n, 2] = z, y, x


@kernel
def _solve_kernel(field: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    for index in prange(-(-len(targets) // BLOCK_POINTS)):
        start, stop = index * BLOCK_POINTS, (index + 1) * BLOCK_POINTS
        _solve_block(field, targets[start:stop], out[start:stop])


def _solve_on_cpu(field: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    out = empty(targets.shape)
    _solve_kernel(field, targets, out)
    return out


@fused(_solve_on_cpu)
def invert_displacement(field: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The (N, 3) positions that a field without folds carries to `targets`."""
    probes = 0.01 * torch.eye(3, device=field.device)
    points, step = targets, torch.zeros_like(targets)
    best = torch.full_like(targets[:, :1], torch.inf)
    for _ in range(MAX_EVALUATIONS):
        trial = points + step
        moved = sample(field, trial)
        miss = (targets - trial).T - moved
        distance = miss.norm(dim=0)[:, None]
        a, b, c = (
            100 * (probe[:, None] + sample(field, trial + probe) - moved) for probe in probes
        )
        determinant = triple_product(a, b, c)
        minors = [
            triple_product(miss, b, c),
            triple_product(a, miss, c),
            triple_product(a, b, miss),
        ]
        newton = torch.where(
            determinant > MIN_DETERMINANT, torch.stack(minors) / determinant, miss
        ).T
        limit = distance.clamp(min=MAX_STEP_VOXELS)
        newton = newton * limit / torch.maximum(newton.norm(dim=1, keepdim=True), limit)
        overshot = (distance >= best) & (step.abs().sum(dim=1, keepdim=True) > 0.05)
        points, best = torch.where(overshot, points, trial), torch.where(overshot, best, distance)
        step = torch.where(overshot, step / 2, newton)
    return points
