"""Gaussian smoothing. Edges are mirrored, which keeps the blur its own adjoint."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numba import prange

from .dispatch import empty, fused, inline, kernel, serial
from .separable import dense_matrix, mirrored, multiply_axis

TRUNCATE_SIGMAS = 2.5


@lru_cache(maxsize=256)
def _gaussian_taps(sigma: float, size: int) -> np.ndarray:
    """Weights from the centre outwards. A narrow kernel gets its variance exactly."""
    if size == 1 or sigma <= 0:
        return np.ones(1, np.float32)
    if sigma < 0.65:
        return np.array([1 - sigma**2, sigma**2 / 2], np.float32)
    taps = np.exp(-0.5 * (np.arange(round(TRUNCATE_SIGMAS * sigma) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


@lru_cache(maxsize=256)
def _blur_matrix(sigma: float, size: int, device: torch.device) -> torch.Tensor:
    taps = _gaussian_taps(sigma, size)
    offsets = np.arange(1 - len(taps), len(taps))
    columns = mirrored(np.arange(size)[:, None] + offsets, size)
    return dense_matrix(columns, taps[abs(offsets)], size, device)


@inline
def _mirror(index: int, size: int) -> int:
    while index < 0 or index >= size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@serial
def _weighted_sum(
    source: np.ndarray, starts: np.ndarray, taps: np.ndarray, out: np.ndarray
) -> None:
    """`out = Σ taps[|k|] * source[starts[radius + k]:]`, up to four terms in a pass."""
    radius = len(taps) - 1
    centre, w0 = source[starts[radius] :], taps[0]
    if radius == 0:
        for n in range(len(out)):
            out[n] = centre[n]
        return
    a, b, w1 = source[starts[radius - 1] :], source[starts[radius + 1] :], taps[1]
    if radius % 2:
        for n in range(len(out)):
            out[n] = w0 * centre[n] + w1 * (a[n] + b[n])
    else:
        c, d, w2 = source[starts[radius - 2] :], source[starts[radius + 2] :], taps[2]
        for n in range(len(out)):
            out[n] = w0 * centre[n] + w1 * (a[n] + b[n]) + w2 * (c[n] + d[n])
    for k in range(3 - radius % 2, radius, 2):
        a, b, w1 = source[starts[radius - k] :], source[starts[radius + k] :], taps[k]
        c, d = source[starts[radius - k - 1] :], source[starts[radius + k + 1] :]
        w2 = taps[k + 1]
        for n in range(len(out)):
            out[n] += w1 * (a[n] + b[n]) + w2 * (c[n] + d[n])


@serial
def _blur_slice(
    volume: np.ndarray,
    z: int,
    taps_z: np.ndarray,
    taps_y: np.ndarray,
    taps_x: np.ndarray,
    matrix_x: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each pass runs over a flat slice, since rows alone are too short to vectorise well."""
    depth, height, width = volume.shape
    rz, ry, rx = len(taps_z) - 1, len(taps_y) - 1, len(taps_x) - 1
    area = height * width
    starts = np.empty(2 * max(rz, ry, rx) + 1, np.int64)
    tall = np.empty((height + 2 * ry) * width, np.float32)
    wide = np.empty(area + 2 * rx, np.float32)
    for k in range(2 * rz + 1):
        starts[k] = _mirror(z + k - rz, depth) * area
    _weighted_sum(volume.ravel(), starts, taps_z, tall[ry * width : ry * width + area])
    for k in range(ry):
        for y in (-1 - k, height + k):
            target, source = tall[(ry + y) * width :], tall[(ry + _mirror(y, height)) * width :]
            for x in range(width):
                target[x] = source[x]
    for k in range(2 * ry + 1):
        starts[k] = k * width
    _weighted_sum(tall, starts, taps_y, wide[rx : rx + area])
    for k in range(2 * rx + 1):
        starts[k] = k
    for k in range(rx):
        wide[k] = wide[rx + area + k] = 0
    flat = out.ravel()
    _weighted_sum(wide, starts, taps_x, flat)
    # Near the ends of a row that pass has read the neighbouring rows.
    stride = np.uint64(width)
    for x in range(width):
        if x < rx or x >= width - rx:
            edge = flat[x:]
            for y in range(height):
                edge[np.uint64(y) * stride] = 0
            for j in range(max(0, x - rx), min(width, x + rx + 1)):
                weight, column = matrix_x[x, j], wide[rx + j :]
                for y in range(height):
                    edge[np.uint64(y) * stride] += weight * column[np.uint64(y) * stride]


@kernel
def _blur_kernel(
    volume: np.ndarray,
    taps_z: np.ndarray,
    taps_y: np.ndarray,
    taps_x: np.ndarray,
    matrix_x: np.ndarray,
    out: np.ndarray,
) -> None:
    depth = volume.shape[1]
    for index in prange(len(volume) * depth):
        channel, z = divmod(np.int64(index), depth)
        _blur_slice(volume[channel], z, taps_z, taps_y, taps_x, matrix_x, out[channel, z])


def _blur_on_cpu(volume: torch.Tensor, sigmas_voxels: float | Sequence[float]) -> torch.Tensor:
    sigmas = _per_axis(sigmas_voxels)
    taps = map(_gaussian_taps, sigmas, volume.shape[1:])
    out = empty(volume.shape)
    _blur_kernel(volume.float(), *taps, _blur_matrix(sigmas[2], out.shape[3], out.device), out)
    return out


@fused(_blur_on_cpu)
def blur(volume: torch.Tensor, sigmas_voxels: float | Sequence[float] | np.ndarray) -> torch.Tensor:
    """Gaussian smoothing, with one width for all axes or one for each."""
    for axis, sigma in enumerate(_per_axis(sigmas_voxels)):
        matrix = _blur_matrix(sigma, volume.shape[axis + 1], volume.device)
        volume = multiply_axis(volume, matrix, axis)
    return volume


def _per_axis(sigmas: float | Sequence[float] | np.ndarray) -> list[float]:
    return [float(sigmas)] * 3 if isinstance(sigmas, int | float) else [float(s) for s in sigmas]
