"""Trilinear interpolation, at points and on grids."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import prange
from torch.nn import functional

from .dispatch import empty, fused, inline, kernel, serial

BLOCK_POINTS = 2048  # positions and weights of a block stay in the first-level cache
_NO_FIELD = np.empty((3, 0), np.float32)


@inline
def _split(position: np.float32, size: int) -> tuple[np.int32, np.float32]:
    """The cell that holds a position, clamped to the volume, and the fraction within it."""
    clamped = position if position > 0 else np.float32(0)  # NaN goes to 0 too
    clamped = clamped if clamped < np.float32(size - 1) else np.float32(size - 1)
    cell = np.int32(min(np.int32(clamped), np.int32(max(size - 2, 0))))
    return cell, clamped - np.float32(cell)


@serial
def _interpolate(volume: np.ndarray, block: np.ndarray, out: np.ndarray, start: int) -> None:
    """Write the values at the (3, N) positions `block` to `out[:, start:start + N]`.

    Cells are found in a loop of their own, which vectorises. The positions are overwritten.
    """
    channels, depth, height, width = volume.shape
    count = min(block.shape[1], out.shape[1] - start)
    along_z, along_y, along_x = block[0], block[1], block[2]
    offsets = np.empty(count, np.uint32)
    for n in range(count):
        z, along_z[n] = _split(along_z[n], depth)
        y, along_y[n] = _split(along_y[n], height)
        x, along_x[n] = _split(along_x[n], width)
        offsets[n] = (z * np.int32(height) + y) * np.int32(width) + x
    dz, dy = np.uint64(height * width * (depth > 1)), np.uint64(width * (height > 1))
    dx = np.uint64(width > 1)
    for channel in range(channels):
        values, row = volume[channel].ravel(), out[channel, start : start + count]
        for n in range(count):
            at, fx = np.uint64(offsets[n]), along_x[n]
            a = values[at] + fx * (values[at + dx] - values[at])
            b = values[at + dy] + fx * (values[at + dy + dx] - values[at + dy])
            at += dz
            c = values[at] + fx * (values[at + dx] - values[at])
            d = values[at + dy] + fx * (values[at + dy + dx] - values[at + dy])
            a += along_y[n] * (b - a)
            c += along_y[n] * (d - c)
            row[n] = a + along_z[n] * (c - a)


@kernel
def _sample_kernel(volume: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for index in prange(-(-len(points) // BLOCK_POINTS)):
        start = index * BLOCK_POINTS
        part = points[start : start + BLOCK_POINTS]
        block = np.empty((3, len(part)), np.float32)
        for n in range(len(part)):
            block[0, n], block[1, n], block[2, n] = part[n, 0], part[n, 1], part[n, 2]
        _interpolate(volume, block, out, start)


def _sample_on_cpu(volume: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    out = empty((len(volume), len(points)))
    _sample_kernel(volume.float(), points.float(), out)
    return out


@fused(_sample_on_cpu)
def sample(volume: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The (channels, N) values at (N, 3) voxel positions; outside, the nearest edge's."""
    normalized = [
        points[:, axis] * (2 / max(volume.shape[axis + 1] - 1, 1)) - 1 for axis in (2, 1, 0)
    ]
    where = torch.stack(normalized, dim=-1).to(volume.dtype)[None, None, None]
    values = functional.grid_sample(volume[None], where, padding_mode="border", align_corners=True)
    return values[0, :, 0, 0]


@serial
def _warp_rows(
    volume: np.ndarray,
    index_map: np.ndarray,
    field: np.ndarray,
    fill: np.float32,
    columns: np.ndarray,
    height: int,
    first_row: int,
    rows: int,
    out: np.ndarray,
) -> None:
    width = len(columns)
    start, count = first_row * width, rows * width
    block = np.empty((3, count), np.float32)
    for axis in range(3):
        m0, m1, m2 = index_map[axis, 0], index_map[axis, 1], index_map[axis, 2]
        for row in range(rows):
            z, y = divmod(first_row + row, height)
            base = m0 * np.float32(z) + m1 * np.float32(y) + index_map[axis, 3]
            line = block[axis, row * width : (row + 1) * width]
            for x in range(width):
                line[x] = base + m2 * columns[x]
        if field.shape[1]:
            line, u, v, w = block[axis], field[0, start:], field[1, start:], field[2, start:]
            for n in range(count):
                line[n] += m0 * u[n] + m1 * v[n] + m2 * w[n]
    if np.isnan(fill):
        _interpolate(volume, block, out, start)
        return
    outside = np.zeros(count, np.bool_)
    for axis in range(3):
        line, end = block[axis], np.float32(volume.shape[axis + 1] - 0.5)
        for n in range(count):
            outside[n] |= (line[n] < np.float32(-0.5)) | (line[n] >= end)
    _interpolate(volume, block, out, start)
    for channel in range(len(volume)):
        line = out[channel, start:]
        for n in range(count):
            line[n] = fill if outside[n] else line[n]


@kernel
def _warp_kernel(
    volume: np.ndarray,
    index_map: np.ndarray,
    field: np.ndarray,
    fill: np.float32,
    columns: np.ndarray,
    height: int,
    out: np.ndarray,
) -> None:
    all_rows, block_rows = out.shape[1] // len(columns), max(1, BLOCK_POINTS // len(columns))
    for index in prange(-(-all_rows // block_rows)):
        first_row = np.int64(index) * block_rows
        rows = min(block_rows, all_rows - first_row)
        _warp_rows(volume, index_map, field, fill, columns, height, first_row, rows, out)


def _warp_on_cpu(
    volume: torch.Tensor,
    index_map: np.ndarray,
    shape: Sequence[int],
    field: torch.Tensor | None = None,
    fill: float | None = None,
) -> torch.Tensor:
    out = empty((len(volume), *shape))
    _warp_kernel(
        volume.float(),
        np.ascontiguousarray(index_map, np.float32),
        _NO_FIELD if field is None else field.float().reshape(3, -1),
        np.float32(np.nan if fill is None else fill),
        np.arange(shape[2], dtype=np.float32),
        int(shape[1]),
        out.view(len(volume), -1),
    )
    return out


@fused(_warp_on_cpu)
def warp(
    volume: torch.Tensor,
    index_map: np.ndarray,
    shape: Sequence[int],
    field: torch.Tensor | None = None,
    fill: float | None = None,
) -> torch.Tensor:
    """`volume[index_map @ (i + field[i])]` for each index `i` of a grid of `shape`.

    Outside the volume the result is `fill`, or else the nearest edge's value.
    """
    ranges = [torch.arange(size, device=volume.device, dtype=torch.float32) for size in shape]
    indices = torch.stack(torch.meshgrid(*ranges, indexing="ij"))
    z, y, x = indices if field is None else indices + field
    # Python numbers, unlike a matrix, reach a GPU without a copy that waits.
    points = [a * z + b * y + c * x + shift for a, b, c, shift in index_map[:3].tolist()]
    values = sample(volume, torch.stack(points, dim=-1).view(-1, 3)).reshape(-1, *shape)
    if fill is not None:
        for position, size in zip(points, volume.shape[1:], strict=True):
            values = values.masked_fill((position < -0.5) | (position >= size - 0.5), fill)
    return values
