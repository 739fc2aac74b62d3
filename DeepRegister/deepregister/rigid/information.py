"""Mutual information at sparse samples, for many poses at once, with its derivatives.

The samples fall into hard bins; the target's values are spread over three by a quadratic
B-spline. The target is negative where it is masked out.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange

from ..primitives.dispatch import empty, fused, inline, kernel, serial

TOP_MARGIN = 0.01  # the brightest values stay inside the last bin
PRIOR_COUNT = 0.1  # in every cell of the histogram, so that an empty one has a logarithm


class Comparison(NamedTuple):
    """Samples of one image, and the image that they are compared with."""

    points: torch.Tensor  # (4, N), homogeneous
    bins: torch.Tensor  # (N,), the samples' intensities
    target: torch.Tensor  # (D, H, W)
    window: torch.Tensor  # the target's lowest intensity, and its bins for each unit above that
    sample_bins: int
    target_bins: int


class Information(NamedTuple):
    """For each pose. Derivatives are by the 12 entries of its index map."""

    score: torch.Tensor  # mutual information in nats, times the share of samples that overlap
    gradient: torch.Tensor
    curvature: torch.Tensor  # Fisher's: the mean outer product of the samples' gradients


@inline
def _cell(position: np.float32, size: int) -> tuple[np.int32, np.float32]:
    clamped = min(max(position, np.float32(0)), np.float32(size - 1))
    cell = np.int32(min(np.int32(clamped), np.int32(max(size - 2, 0))))
    return cell, clamped - np.float32(cell)


@serial
def _interpolate(
    target: np.ndarray, points: np.ndarray, index_map: np.ndarray, found: np.ndarray
) -> None:
    """Write the target's three slopes and its value (-1 outside) to the rows of `found`."""
    depth, height, width = target.shape
    count = points.shape[1]
    offsets = np.zeros(count, np.int32)
    value = found[3]
    for n in range(count):
        value[n] = 0
    u, v, w = points[0], points[1], points[2]
    for axis in range(3):  # loops of their own, which vectorise
        size, fraction = target.shape[axis], found[axis]
        a, b, c, d = index_map[axis, 0], index_map[axis, 1], index_map[axis, 2], index_map[axis, 3]
        for n in range(count):
            position = a * u[n] + b * v[n] + c * w[n] + d
            within = (position >= np.float32(-0.5)) & (position <= np.float32(size - 0.5))
            value[n] = value[n] if within else np.float32(-1)
            cell, fraction[n] = _cell(position, size)
            offsets[n] = offsets[n] * np.int32(size) + cell
    values = target.ravel()
    dz, dy = np.uint64(height * width * (depth > 1)), np.uint64(width * (height > 1))
    dx = np.uint64(width > 1)
    for n in range(count):
        if value[n] < 0:
            continue
        low, fz, fy, fx = np.uint64(offsets[n]), found[0, n], found[1, n], found[2, n]
        high = low + dz
        x00, x01 = values[low + dx] - values[low], values[low + dy + dx] - values[low + dy]
        x10, x11 = values[high + dx] - values[high], values[high + dy + dx] - values[high + dy]
        v0, v1 = values[low] + fx * x00, values[high] + fx * x10
        y0, y1 = values[low + dy] + fx * x01 - v0, values[high + dy] + fx * x11 - v1
        v0, v1 = v0 + fy * y0, v1 + fy * y1
        x0, x1 = x00 + fy * (x01 - x00), x10 + fy * (x11 - x10)
        found[0, n], found[1, n], found[2, n] = v1 - v0, y0 + fz * (y1 - y0), x0 + fz * (x1 - x0)
        value[n] = v0 + fz * (v1 - v0)


@serial
def _to_bins(found: np.ndarray, low: np.float32, scale: np.float32, top: np.float32) -> None:
    values, zero = found[3], np.float32(0)
    for n in range(len(values)):
        position = (values[n] - low) * scale
        factor = scale if (position > zero) & (position < top) else zero
        found[0, n] *= factor
        found[1, n] *= factor
        found[2, n] *= factor
        values[n] = min(max(position, zero), top) if values[n] >= zero else values[n]


@serial
def _log_ratios(values: np.ndarray, bins: np.ndarray, table: np.ndarray) -> np.float32:
    """Fill `table` with log p(a, b) / p(a) p(b), and return its sum over the samples."""
    rows, columns = table.shape
    cells = table.ravel()
    for cell in range(len(cells)):
        cells[cell] = PRIOR_COUNT
    half = np.float32(0.5)
    for n in range(len(values)):
        if values[n] >= 0:
            first = np.int32(values[n])
            t = values[n] - np.float32(first)
            at = np.uint64(bins[n] * columns + first)
            below, above = half * (np.float32(1) - t) ** 2, half * t * t
            cells[at] += below
            cells[at + np.uint64(1)] += np.float32(1) - below - above
            cells[at + np.uint64(2)] += above
    sums = np.zeros(rows + columns, np.float32)
    total = evidence = np.float32(0)
    for row in range(rows):
        for column in range(columns):
            sums[row] += table[row, column]
            sums[rows + column] += table[row, column]
        total += sums[row]
    for row in range(rows):
        for column in range(columns):
            count = table[row, column]
            table[row, column] = np.log(count * total / (sums[row] * sums[rows + column]))
            evidence += count * table[row, column]
    return evidence


@serial
def _derivatives(
    found: np.ndarray,
    points: np.ndarray,
    bins: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    count = len(bins)
    cells, values = table.ravel(), found[3]
    for n in range(count):
        force = np.float32(0)
        if values[n] >= 0:
            column = np.int32(values[n])
            at = np.uint64(bins[n] * table.shape[1] + column)
            middle = cells[at + np.uint64(1)]
            below, above = middle - cells[at], cells[at + np.uint64(2)] - middle
            force = below + (values[n] - np.float32(column)) * (above - below)
        values[n] = force
    terms = np.empty((12, count), np.float32)
    for i in range(12):
        term, slope, coordinate = terms[i], found[i // 4], points[i % 4]
        total = np.float32(0)
        for n in range(count):
            term[n] = values[n] * slope[n] * coordinate[n]
            total += term[n]
        gradient[i] = total / count
        for j in range(i + 1):
            other, total = terms[j], np.float32(0)
            for n in range(count):
                total += term[n] * other[n]
            curvature[i, j] = curvature[j, i] = total / count


@serial
def _one_pose(
    points: np.ndarray,
    bins: np.ndarray,
    target: np.ndarray,
    window: np.ndarray,
    sample_bins: int,
    target_bins: int,
    index_map: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> float:
    found = np.empty((4, len(bins)), np.float32)
    table = np.empty((sample_bins, target_bins + 2), np.float32)
    _interpolate(target, points, index_map, found)
    _to_bins(found, window[0], window[1], np.float32(target_bins - TOP_MARGIN))
    evidence = _log_ratios(found[3], bins, table)
    if len(gradient):
        _derivatives(found, points, bins, table, gradient, curvature)
    return evidence / len(bins)


@kernel
def _all_poses(
    points: np.ndarray,
    bins: np.ndarray,
    target: np.ndarray,
    window: np.ndarray,
    sample_bins: int,
    target_bins: int,
    index_maps: np.ndarray,
    score: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    for pose in prange(len(index_maps)):
        score[pose] = _one_pose(
            points,
            bins,
            target,
            window,
            sample_bins,
            target_bins,
            index_maps[pose],
            gradient[pose],
            curvature[pose],
        )


def _information_on_cpu(
    comparison: Comparison, index_maps: torch.Tensor, derivatives: bool
) -> Information:
    poses, size = len(index_maps), 12 * derivatives
    result = Information(empty((poses,)), empty((poses, size)), empty((poses, size, size)))
    _all_poses(*comparison, index_maps, *result)
    return result


@fused(_information_on_cpu)
def mutual_information(
    comparison: Comparison, index_maps: torch.Tensor, derivatives: bool
) -> Information:
    """Each of the (poses, 3, 4) `index_maps` takes the points to the target's voxels."""
    points, bins, target, window, sample_bins, target_bins = comparison
    poses, count, columns = len(index_maps), len(bins), target_bins + 2
    values, slopes = _values_and_slopes(target, index_maps @ points)
    valid = values >= 0
    unclamped = (values - window[0]) * window[1]
    values = unclamped.clamp(0, target_bins - TOP_MARGIN)
    slopes = slopes * (window[1] * (valid & (values == unclamped) & (values > 0)))[:, None]
    t = values.frac()
    at = bins * columns + values.long()
    below, above = (1 - t) ** 2 / 2, t**2 / 2
    # Integers add up to the same sum in any order, which keeps a GPU's result reproducible.
    counts = at.new_zeros(poses, sample_bins * columns)
    for step, weight in enumerate((below, 1 - below - above, above)):
        counts.scatter_add_(1, at + step, (weight * valid * 2**24).long())
    joint = (counts / 2**24 + PRIOR_COUNT).view(poses, sample_bins, columns)
    independent = joint.sum(2, True) * joint.sum(1, True) / joint.sum((1, 2), True)
    table = (joint / independent).log().flatten(1)
    score = (joint.flatten(1) * table).sum(1) / count
    if not derivatives:
        return Information(score, score.new_empty(poses, 0), score.new_empty(poses, 0, 0))
    rises = table.diff(dim=1)
    forces = torch.lerp(rises.gather(1, at), rises.gather(1, at + 1), t)
    terms = ((forces[:, None] * slopes)[:, :, None] * points).flatten(1, 2)
    return Information(score, terms.mean(2), terms @ terms.mT / count)


def _values_and_slopes(
    target: torch.Tensor, positions: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Trilinear values (-1 outside) and their derivatives at (poses, 3, N) positions."""
    index = torch.zeros_like(positions[:, 0], dtype=torch.long)
    within = torch.ones_like(index, dtype=torch.bool)
    fractions = []
    for position, size in zip(positions.unbind(1), target.shape, strict=True):
        within &= (position >= -0.5) & (position <= size - 0.5)
        clamped = position.clamp(0, size - 1)
        cell = clamped.long().clamp(0, max(size - 2, 0))
        index = torch.stack([index * size + cell, index * size + cell + (size > 1)])
        fractions.append(clamped - cell)
    # The corners' leading axes are x, y, z. Each pass removes one, and adds the slope along it.
    found = [target.flatten()[index]]
    for fraction in reversed(fractions):
        slope = found[-1][1] - found[-1][0]
        found = [torch.lerp(part[0], part[1], fraction) for part in found]
        found.insert(0, slope)
    return found[3].masked_fill(~within, -1), torch.stack(found[:3], dim=1)
