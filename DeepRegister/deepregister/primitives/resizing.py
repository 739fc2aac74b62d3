"""The same field of view in another number of voxels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numba import prange

from .dispatch import empty, fused, kernel, serial
from .separable import dense_matrix, mirrored, multiply_axis

Taps = tuple[np.ndarray, np.ndarray]  # source indices and weights, each (new size, even count)


@lru_cache(maxsize=256)
def _taps(size: int, new_size: int, cubic: bool) -> Taps:
    step = size / new_size
    width = max(step, 1.0)  # a stretched kernel removes what the coarser grid cannot hold
    centres = (np.arange(new_size)[:, None] + 0.5) * step - 0.5
    reach = 1 if size == new_size else int(np.ceil((1 + cubic) * width))
    columns = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    t = np.abs(columns - centres) / width
    if cubic:  # Keys' kernel
        weights = np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
        weights[t >= 2] = 0
    else:
        weights = np.maximum(1 - t, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return mirrored(columns, size).astype(np.uint32), weights.astype(np.float32)


@lru_cache(maxsize=256)
def _matrix(size: int, new_size: int, cubic: bool, device: torch.device) -> torch.Tensor:
    return dense_matrix(*_taps(size, new_size, cubic), size, device)


@serial
def _mix_rows(rows: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for k in range(0, len(sources), 2):
        a, b, wa, wb = rows[sources[k]], rows[sources[k + 1]], weights[k], weights[k + 1]
        if k == 0:
            for n in range(len(out)):
                out[n] = wa * a[n] + wb * b[n]
        else:
            for n in range(len(out)):
                out[n] += wa * a[n] + wb * b[n]


@serial
def _resize_height(image: np.ndarray, taps: Taps, out: np.ndarray) -> None:
    for y in range(len(out)):
        _mix_rows(image, taps[0][y], taps[1][y], out[y])


@serial
def _resize_width(image: np.ndarray, taps: Taps, out: np.ndarray) -> None:
    """Column by column, so that the taps stay in registers."""
    sources, weights = taps
    for x in range(out.shape[1]):
        for k in range(0, sources.shape[1], 2):
            a, b, wa, wb = sources[x, k], sources[x, k + 1], weights[x, k], weights[x, k + 1]
            if k == 0:
                for y in range(len(out)):
                    out[y, x] = wa * image[y, a] + wb * image[y, b]
            else:
                for y in range(len(out)):
                    out[y, x] += wa * image[y, a] + wb * image[y, b]


@serial
def _resize_slice(
    volume: np.ndarray, z: int, taps_z: Taps, taps_y: Taps, taps_x: Taps, out: np.ndarray
) -> None:
    depth, height, width = volume.shape
    image = np.empty((height, width), np.float32)
    _mix_rows(volume.reshape(depth, -1), taps_z[0][z], taps_z[1][z], image.ravel())
    rows_first = len(out) <= height  # the slow pass, along rows, then has fewer of them
    between = np.empty((len(out), width) if rows_first else (height, out.shape[1]), np.float32)
    source, target = (between, out) if rows_first else (image, between)
    if rows_first:
        _resize_height(image, taps_y, between)
    for first in range(0, len(source), 16):  # few enough rows to stay in the cache
        _resize_width(source[first : first + 16], taps_x, target[first : first + 16])
    if not rows_first:
        _resize_height(between, taps_y, out)


@kernel
def _resize_kernel(
    volume: np.ndarray, taps_z: Taps, taps_y: Taps, taps_x: Taps, out: np.ndarray
) -> None:
    depth = out.shape[1]
    for index in prange(len(volume) * depth):
        channel, z = divmod(np.int64(index), depth)
        _resize_slice(volume[channel], z, taps_z, taps_y, taps_x, out[channel, z])


def _resize_on_cpu(volume: torch.Tensor, shape: Sequence[int], cubic: bool = False) -> torch.Tensor:
    if volume.shape[1:] == tuple(shape):
        return volume
    out = empty((len(volume), *shape))
    taps = map(_taps, volume.shape[1:], out.shape[1:], [cubic] * 3)
    _resize_kernel(volume.float(), *taps, out)
    return out


@fused(_resize_on_cpu)
def resize(volume: torch.Tensor, shape: Sequence[int], cubic: bool = False) -> torch.Tensor:
    """Linear or cubic interpolation, smoothed as the volume shrinks so as not to alias."""
    for axis in sorted(range(3), key=lambda axis: shape[axis] / volume.shape[axis + 1]):
        size, new_size = volume.shape[axis + 1], int(shape[axis])
        if new_size != size:
            volume = multiply_axis(volume, _matrix(size, new_size, cubic, volume.device), axis)
    return volume
