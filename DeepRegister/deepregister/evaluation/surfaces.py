"""Exact distances between the surfaces of many labels.

A distance transform is separable, so each label costs about the volume of its bounding box,
however far apart its two surfaces are. A k-d tree slows down with that distance.
"""

from dataclasses import dataclass

import numpy as np
from numba import prange

from ..primitives.dispatch import kernel, serial

FAR = 1e30


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Label `n + 1` has the surface voxels `indices[starts[n] : starts[n + 1]]`, in array order."""

    indices: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, count: int) -> "Surfaces":
        """The voxels of labels 1 to `count` that face another value or the image's edge."""
        exposed = np.zeros(codes.shape, bool)
        for axis in np.flatnonzero(np.array(codes.shape) > 1):
            values, marks = np.moveaxis(codes, axis, 0), np.moveaxis(exposed, axis, 0)
            changes = values[1:] != values[:-1]
            marks[1:] |= changes
            marks[:-1] |= changes
            marks[0] = marks[-1] = True
        places = np.flatnonzero(exposed & (codes > 0))
        labels = codes.take(places)
        by_label = np.unravel_index(places[np.argsort(labels, kind="stable")], codes.shape)
        return cls(np.stack(by_label, axis=1), np.bincount(labels, minlength=count + 1).cumsum())


def surface_distances(
    first: Surfaces, second: Surfaces, spacing_mm: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each label, the distances from the first surface to the second, and back.

    Where the other surface is empty, they are infinite.
    """
    count = len(first.starts) - 1
    indices = np.concatenate([first.indices, second.indices])
    starts = np.concatenate([first.starts, first.starts[-1] + second.starts[1:]])
    distances_mm = np.full(len(indices), np.inf)
    _all_distances(indices, starts, np.ascontiguousarray(spacing_mm, float), distances_mm)
    pieces = np.split(distances_mm, starts[1:-1])
    return list(zip(pieces[:count], pieces[count:], strict=True))


@serial
def _lower_envelope(
    heights: np.ndarray,
    first: int,
    weight: float,
    sites: np.ndarray,
    ends: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[n]`: the least `heights[x] + weight * (first + n - x)²`, by Felzenszwalb's method."""
    top = -1
    for x in range(len(heights)):
        if heights[x] >= FAR:
            continue
        while top >= 0:
            site = sites[top]
            ends[top] = (x + site + (heights[x] - heights[site]) / (weight * (x - site))) / 2
            if top == 0 or ends[top] > ends[top - 1]:
                break
            top -= 1
        top += 1
        sites[top], ends[top] = x, FAR
    at = 0
    for n in range(len(out)):
        while at < top and ends[at] < first + n:
            at += 1
        out[n] = heights[sites[at]] + weight * (first + n - sites[at]) ** 2 if top >= 0 else FAR


@serial
def _extent(indices: np.ndarray, axis: int, start: int, stop: int) -> tuple[int, int]:
    low = high = indices[start, axis]
    for n in range(start, stop):
        low, high = min(low, indices[n, axis]), max(high, indices[n, axis])
    return low, high - low + 1


@serial
def _distances(
    source: np.ndarray, target: np.ndarray, spacing_mm: np.ndarray, out: np.ndarray
) -> None:
    """Sweeps the source's slices: nearest in z for each column, then in x, then in y."""
    y0, height = _extent(target, 1, 0, len(target))
    x0, width = _extent(target, 2, 0, len(target))
    _, source_width = _extent(source, 2, 0, len(source))
    weight_z, weight_y, weight_x = spacing_mm[0] ** 2, spacing_mm[1] ** 2, spacing_mm[2] ** 2
    below, above = np.full((height, width), -FAR), np.full((height, width), FAR)
    next_above = np.empty(len(target))
    for n in range(len(target) - 1, -1, -1):
        y, x = target[n, 1] - y0, target[n, 2] - x0
        next_above[n], above[y, x] = above[y, x], target[n, 0]
    along_z, along_zx = np.empty(width), np.empty((height, source_width))
    sites, ends = np.empty(width, np.int64), np.empty(width)
    start = passed = 0
    while start < len(source):
        z, stop = source[start, 0], start
        while stop < len(source) and source[stop, 0] == z:
            stop += 1
        while passed < len(target) and target[passed, 0] < z:
            y, x = target[passed, 1] - y0, target[passed, 2] - x0
            below[y, x], above[y, x] = target[passed, 0], next_above[passed]
            passed += 1
        first_x, columns = _extent(source, 2, start, stop)
        for y in range(height):
            for x in range(width):
                along_z[x] = weight_z * min(z - below[y, x], above[y, x] - z) ** 2
            _lower_envelope(along_z, first_x - x0, weight_x, sites, ends, along_zx[y, :columns])
        for n in range(start, stop):
            y, x, best = source[n, 1] - y0, source[n, 2] - first_x, FAR
            nearest_row = min(max(y, 0), height - 1)
            for direction in (1, -1):
                row = nearest_row
                while 0 <= row < height and weight_y * (row - y) ** 2 < best:
                    best = min(best, along_zx[row, x] + weight_y * (row - y) ** 2)
                    row += direction
            out[n] = np.sqrt(best)
        start = stop


@kernel
def _all_distances(
    indices: np.ndarray, starts: np.ndarray, spacing_mm: np.ndarray, out: np.ndarray
) -> None:
    surfaces = len(starts) - 1
    for index in prange(surfaces):
        own = np.int64(index)
        other = (own + surfaces // 2) % surfaces
        source, target = (
            indices[starts[own] : starts[own + 1]],
            indices[starts[other] : starts[other + 1]],
        )
        if len(source) and len(target):
            _distances(source, target, spacing_mm, out[starts[own] : starts[own + 1]])
