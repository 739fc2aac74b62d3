"""Leaves no fold in a field, under linear interpolation (ITK) or cubic (Slicer, after loading).

Positive determinants at the voxels are not enough, since either interpolation can fold between
them. So each cell is tested at 64 points, with a margin for what lies between those.
"""

import itertools
from functools import cache

import numpy as np
import torch
from numba import prange
from torch.nn import functional

from ..primitives import blur
from ..primitives.derivatives import triple_product
from ..primitives.dispatch import fused, kernel, serial

MIN_DETERMINANT = 0.02
FIRST_SHARE = 0.25
SMOOTHING_ROUNDS = 50
CHUNK_CELLS = 192
TORCH_CHUNK_CELLS = 1 << 15


def _interpolation_weights() -> np.ndarray:
    """By interpolation, position in the cell, value or slope, and the four nearest voxels."""
    linear = np.array([[0, 1, 0, 0], [0, -1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    catmull_rom = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    # A linear slope jumps at a cell's wall, so both walls count. A cubic one does not.
    kinds = [(linear, np.arange(4) / 3), (catmull_rom, np.arange(4) / 4)]
    weights = [
        [np.array([[1, t, t**2, t**3], [0, 1, 2 * t, 3 * t**2]]) @ basis for t in positions]
        for basis, positions in kinds
    ]
    return np.array(weights, np.float32)


_WEIGHTS = _interpolation_weights()


def unfolded(field: torch.Tensor) -> torch.Tensor:
    """Smooth the field around each cell that folds, or nearly does, until none is left."""
    suspect = torch.ones_like(field[0], dtype=torch.bool)
    for round_number in itertools.count():
        folded = suspect & ~(least_determinants(field, suspect) >= MIN_DETERMINANT)
        if not folded.any():
            break
        if round_number < SMOOTHING_ROUNDS:
            # Tight spots are often real anatomy, so they get no more smoothing than they need.
            strength = FIRST_SHARE * 1.2**round_number
            sigma = 0.58 * max(strength, 1) ** 0.3
            share = _corners_of(folded).mul_(min(strength, 1))
            if strength > 2:
                share = blur(share, sigma).mul_(3 * sigma**3).clamp_(max=1)
            field = torch.lerp(field, blur(field, sigma), share)
            suspect = blur(share, 1.0)[0] > 0
        else:  # shrinking a field ends at the identity, so the loop always ends
            field, suspect = 0.8 * field.nan_to_num(0, 0, 0), torch.ones_like(suspect)
    return field


def _corners_of(cells: torch.Tensor) -> torch.Tensor:
    corners = cells[None].float()
    for dim in (1, 2, 3):
        size = corners.shape[dim] - 1
        before = corners.narrow(dim, 0, size).clone()
        corners.narrow(dim, 1, size).add_(before)
    return corners.clamp_(max=1)


def _with_border(field: torch.Tensor) -> torch.Tensor:
    return functional.pad(field, (1, 2) * 3, mode="replicate")


@serial
def _four_taps(source: np.ndarray, stride: int, weights: np.ndarray, out: np.ndarray) -> None:
    b, c, d = source[stride:], source[2 * stride :], source[3 * stride :]
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
    for n in range(len(out)):
        out[n] = w0 * source[n] + w1 * b[n] + w2 * c[n] + w3 * d[n]


@serial
def _lower_to_determinant(d: np.ndarray, least: np.ndarray) -> None:
    one = np.float32(1)
    for n in range(len(least)):
        a, e, i = one + d[0, 0, n], one + d[1, 1, n], one + d[2, 2, n]
        determinant = (
            a * (e * i - d[1, 2, n] * d[2, 1, n])
            - d[0, 1, n] * (d[1, 0, n] * i - d[1, 2, n] * d[2, 0, n])
            + d[0, 2, n] * (d[1, 0, n] * d[2, 1, n] - e * d[2, 0, n])
        )
        least[n] = least[n] if least[n] < determinant else determinant


@serial
def _least_in_chunk(
    field: np.ndarray, start: int, area: int, width: int, weights: np.ndarray, least: np.ndarray
) -> None:
    """Cells that follow each other in the flat field are handled together, so as to vectorise."""
    count = len(least)
    rows = count + 3 + 3 * width
    along_z = np.empty((3, 2, rows), np.float32)
    along_y = np.empty((3, 3, count + 3), np.float32)
    slopes = np.empty((3, 3, count), np.float32)
    value, slope = 0, 1
    for kind in weights:
        for wz in kind:
            for component in range(3):
                for order in range(2):
                    _four_taps(field[component, start:], area, wz[order], along_z[component, order])
            for wy in kind:
                for component in range(3):
                    for axis in range(3):
                        source = along_z[component, slope if axis == 0 else value]
                        taps = wy[slope if axis == 1 else value]
                        _four_taps(source, width, taps, along_y[component, axis])
                for wx in kind:
                    for component in range(3):
                        for axis in range(3):
                            taps = wx[slope if axis == 2 else value]
                            source, target = along_y[component, axis], slopes[component, axis]
                            _four_taps(source, np.int64(1), taps, target)
                    _lower_to_determinant(slopes, least)


@kernel
def _least_kernel(
    field: np.ndarray,
    area: int,
    width: int,
    weights: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
) -> None:
    for index in prange(len(starts)):
        start = starts[index]
        _least_in_chunk(field, start, area, width, weights, least[start : start + CHUNK_CELLS])


def _least_on_cpu(field: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    padded = _with_border(field)
    depth, height, width = padded.shape[1:]
    least = torch.full((depth, height, width), torch.inf)
    cells = (depth - 3) * height * width - 3 * width - 3
    flags = np.pad(wanted.numpy(), (0, 3)).ravel()[:cells]
    starts = np.arange(0, cells, CHUNK_CELLS)
    starts = starts[np.logical_or.reduceat(flags, starts)]
    flat_field, flat_least = padded.flatten(1), least.view(-1)[:cells]
    _least_kernel(flat_field, height * width, width, _WEIGHTS, starts, flat_least)
    return least[:-3, :-3, :-3]


@fused(_least_on_cpu)
def least_determinants(field: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """The least Jacobian determinant in the cell that starts at each voxel, where wanted."""
    padded = _with_border(field)
    patches = padded.unfold(1, 4, 1).unfold(2, 4, 1).unfold(3, 4, 1)
    weights, identity = _slope_matrix(field.device), torch.eye(3, device=field.device)
    least = torch.full_like(field[0], torch.inf)
    for cells in wanted.nonzero().split(TORCH_CHUNK_CELLS):
        z, y, x = cells.T
        slopes = (patches[:, z, y, x].flatten(2) @ weights).unflatten(2, (3, -1))
        least[z, y, x] = triple_product(*(slopes + identity[:, None, :, None]).unbind(2)).amin(1)
    return least


@cache
def _slope_matrix(device: torch.device) -> torch.Tensor:
    """From a cell's 64 nearest voxels to the slopes along each axis, at all tested points."""
    value, slope = _WEIGHTS[:, :, 0], _WEIGHTS[:, :, 1]
    by_axis = (slope, value, value), (value, slope, value), (value, value, slope)
    matrix = np.stack([np.einsum("kai,kbj,kcl->ijlkabc", *taps) for taps in by_axis], axis=3)
    return torch.from_numpy(matrix.reshape(64, -1)).to(device)
