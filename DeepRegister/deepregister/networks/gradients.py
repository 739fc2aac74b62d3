"""Sampling and local matching, with analytic gradients on the CPU, where torch's are slow."""

from itertools import product
from typing import Any

import numpy as np
import torch
from numba import prange
from torch.nn import functional

from ..primitives import sample
from ..primitives.dispatch import empty, kernel, serial
from ..primitives.sampling import BLOCK_POINTS, _split

# One of each two opposite neighbours: the other's match is this one's, negated, one voxel on.
NEIGHBOURS = [offset for offset in product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)]


def sampled(volume: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """`primitives.sample`, for training."""
    return _Sample.apply(volume, points) if volume.is_cpu else sample(volume, points)


def matches(fixed: torch.Tensor, moving: torch.Tensor) -> torch.Tensor:
    """`fixed(p)·moving(p + d) - moving(p)·fixed(p + d)` for each neighbour d, as channels.

    It is zero where two feature volumes agree, and its sign tells on which side the match lies.
    """
    padded = functional.pad(torch.stack([fixed, moving]), (1, 1) * 3)
    depth, height, width = padded.shape[2:]
    shifts = np.array(NEIGHBOURS) @ (height * width, width, 1)
    compare = _Compare.apply if fixed.is_cpu else compare_shifted
    scores = compare(padded.flatten(2), shifts).view(-1, depth, height, width)
    return scores[:, 1:-1, 1:-1, 1:-1]


def compare_shifted(pair: torch.Tensor, shifts: np.ndarray) -> torch.Tensor:
    """`matches` on flat (2, channels, N) volumes, where each neighbour is a shift."""
    fixed, moving = pair
    scores = [
        functional.pad(
            (fixed[:, :-shift] * moving[:, shift:] - moving[:, :-shift] * fixed[:, shift:]).sum(0),
            (0, shift),
        )
        for shift in shifts.tolist()
    ]
    return torch.stack(scores)


class _Compare(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pair: torch.Tensor, shifts: np.ndarray) -> torch.Tensor:
        context.save_for_backward(pair)
        context.shifts = shifts
        scores = torch.zeros(len(shifts), pair.shape[2])
        _compare_kernel(pair, shifts, scores)
        return scores

    @staticmethod
    def backward(context: Any, by_scores: torch.Tensor) -> tuple[torch.Tensor, None]:
        (pair,) = context.saved_tensors
        by_pair = torch.zeros(pair.shape)
        _compare_backward_kernel(pair, context.shifts, by_scores, by_pair)
        return by_pair, None


@serial
def _add_products(a: np.ndarray, b: np.ndarray, sign: int, out: np.ndarray) -> None:
    factor = np.float32(sign)
    for n in range(min(len(a), len(b), len(out))):
        out[n] += factor * a[n] * b[n]


@kernel
def _compare_kernel(pair: np.ndarray, shifts: np.ndarray, scores: np.ndarray) -> None:
    for index in prange(len(shifts)):
        for channel in range(pair.shape[1]):
            for side in range(2):
                shifted = pair[1 - side, channel, shifts[index] :]
                _add_products(pair[side, channel], shifted, 1 - 2 * side, scores[index])


@kernel
def _compare_backward_kernel(
    pair: np.ndarray, shifts: np.ndarray, by_scores: np.ndarray, by_pair: np.ndarray
) -> None:
    for channel in prange(pair.shape[1]):
        for side in range(2):
            other, out, sign = pair[1 - side, channel], by_pair[side, channel], 1 - 2 * side
            for index, shift in enumerate(shifts):
                _add_products(by_scores[index], other[shift:], sign, out)
                _add_products(by_scores[index], other, -sign, out[shift:])


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, volume: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        volume, points = volume.contiguous(), points.contiguous()
        context.save_for_backward(volume, points)
        return sample(volume, points)

    @staticmethod
    def backward(context: Any, by_values: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        volume, points = context.saved_tensors
        by_values, by_volume, by_points = by_values.contiguous(), None, None
        cells, fractions = np.empty(len(points), np.uint32), empty((3, len(points)))
        _locate_kernel(volume, points, cells, fractions)
        _, depth, height, width = volume.shape
        steps = np.array([height * width * (depth > 1), width * (height > 1), width > 1], np.uint64)
        if context.needs_input_grad[0]:
            by_volume = torch.zeros(volume.shape)
            _spread_kernel(by_values, cells, fractions, steps, by_volume.flatten(1))
        if context.needs_input_grad[1]:
            by_points = torch.zeros(points.shape)
            _slopes_kernel(volume, points, by_values, cells, fractions, steps, by_points)
        return by_volume, by_points


@kernel
def _locate_kernel(
    volume: np.ndarray, points: np.ndarray, cells: np.ndarray, fractions: np.ndarray
) -> None:
    _, depth, height, width = volume.shape
    for n in prange(len(points)):
        z, fractions[0, n] = _split(points[n, 0], depth)
        y, fractions[1, n] = _split(points[n, 1], height)
        x, fractions[2, n] = _split(points[n, 2], width)
        cells[n] = (z * height + y) * width + x


@serial
def _spread(
    values: np.ndarray, cells: np.ndarray, fractions: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    dz, dy, dx = steps[0], steps[1], steps[2]
    for n in range(len(cells)):
        at, fy, fx = np.uint64(cells[n]), fractions[1, n], fractions[2, n]
        far = values[n] * fractions[0, n]
        for share in (values[n] - far, far):
            upper = share * fy
            lower = share - upper
            out[at] += lower - lower * fx
            out[at + dx] += lower * fx
            out[at + dy] += upper - upper * fx
            out[at + dy + dx] += upper * fx
            at += dz


@kernel
def _spread_kernel(
    values: np.ndarray, cells: np.ndarray, fractions: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """One thread has a whole channel, so that its sums have one order."""
    for channel in prange(len(out)):
        _spread(values[channel], cells, fractions, steps, out[channel])


@serial
def _add_slopes(
    values: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    fractions: np.ndarray,
    steps: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    dz, dy, dx = steps[0], steps[1], steps[2]
    for n in range(np.uint64(start), np.uint64(min(start + BLOCK_POINTS, len(cells)))):
        at, fz, fy, fx = np.uint64(cells[n]), fractions[0, n], fractions[1, n], fractions[2, n]
        a, b, c, d = values[at], values[at + dy], values[at + dz], values[at + dz + dy]
        at += dx
        ax, bx = values[at] - a, values[at + dy] - b
        cx, dd = values[at + dz] - c, values[at + dz + dy] - d
        a, b, c, d = a + fx * ax, b + fx * bx, c + fx * cx, d + fx * dd
        near, far = ax + fy * (bx - ax), cx + fy * (dd - cx)
        out[n, 0] += weights[n] * (c - a + fy * (d - c - b + a))
        out[n, 1] += weights[n] * (b - a + fz * (d - c - b + a))
        out[n, 2] += weights[n] * (near + fz * (far - near))


@kernel
def _slopes_kernel(
    volume: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    fractions: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
) -> None:
    for index in prange(-(-len(points) // BLOCK_POINTS)):
        start = int(np.int64(index)) * BLOCK_POINTS
        for channel in range(len(volume)):
            values = volume[channel].ravel()
            _add_slopes(values, weights[channel], cells, fractions, steps, start, out)
        for axis in range(3):
            last = volume.shape[axis + 1] - 1
            for n in range(start, min(start + BLOCK_POINTS, len(points))):
                if not 0 < points[n, axis] < last:  # the edge's value goes on outside
                    out[n, axis] = 0
