"""Fills the planar contours of a DICOM structure set, for which Slicer itself has no converter."""

from typing import Any

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image

from .space import flipped

SAME_PLANE_MM = 0.05
SAME_AXIS_COSINE = 0.9999
TIE_BREAK = 1e-3  # of a slice, which may lie midway between two planes


def filledContours(contours: Any, like: Grid) -> Image | None:
    """The inside of closed polylines in parallel planes, on the lattice of `like` if they lie in
    its slices. A contour within another is a hole. None if there is no area, as for a point."""
    polygons = _polygons(contours)
    if not polygons:
        return None
    lattice = _lattice(polygons, like)
    polygons = [lattice.to_voxel(polygon) for polygon in polygons]
    heights = np.array([polygon[:, 0].mean() for polygon in polygons])
    tolerance = SAME_PLANE_MM / lattice.spacing_mm[0]
    planes = np.sort(heights)
    planes = planes[np.diff(planes, prepend=-np.inf) > tolerance]
    reach = _reach(planes)

    corners = np.concatenate(polygons)
    start = np.floor(corners.min(axis=0) - (reach[0], 0, 0))
    shape = (np.ceil(corners.max(axis=0) + np.array([reach[-1], 0, 0])) - start + 1).astype(int)
    voxels = np.zeros(shape, np.uint8)
    for index, height in enumerate(start[0] + np.arange(shape[0]) + TIE_BREAK):
        above = int(np.searchsorted(planes, height))
        nearest = planes[np.abs(planes - height).argmin()]
        if abs(height - nearest) < reach[above]:
            for polygon in np.flatnonzero(np.abs(heights - nearest) <= tolerance):
                _toggleInside(voxels[index], polygons[polygon][:, 1:] - start[1:])
    return Image(voxels, lattice.region(start, shape))


def _polygons(contours: Any) -> list[np.ndarray]:
    if contours is None or contours.GetNumberOfPoints() == 0:
        return []
    points = flipped(vtk_to_numpy(contours.GetPoints().GetData()))
    lines = contours.GetLines()
    ids, offsets = map(vtk_to_numpy, (lines.GetConnectivityArray(), lines.GetOffsetsArray()))
    polygons = [points[line] for line in np.split(ids, offsets[1:-1]) if len(line) >= 3]
    return [polygon for polygon in polygons if np.linalg.norm(_areaVector(polygon)) > 1e-6]


def _areaVector(polygon: np.ndarray) -> np.ndarray:
    offsets = polygon - polygon[0]
    return np.cross(offsets[:-1], offsets[1:]).sum(axis=0) / 2


def _lattice(polygons: list[np.ndarray], like: Grid) -> Grid:
    """A lattice whose first axis is across the planes."""
    normal = max(map(_areaVector, polygons), key=lambda area: float(area @ area))
    cosines = np.abs(normal @ like.axes) / np.linalg.norm(normal)
    if cosines.max() > SAME_AXIS_COSINE:
        order = np.roll([0, 1, 2], -cosines.argmax())
        return Grid((1, 1, 1), like.voxel_to_world[:, [*order, 3]])
    axes = np.linalg.svd(normal[None])[2].T
    return Grid((1, 1, 1), affine_matrix(axes * like.spacing_mm.min(), polygons[0][0]))


def _reach(planes: np.ndarray) -> np.ndarray:
    """How far, in slices, the planes reach into each gap, and beyond both ends.

    A gap is bridged unless it is wider than the gaps on both of its sides. So slices of uneven
    thickness leave no holes, and two lesions in one structure stay apart.
    """
    gaps = np.diff(planes)
    if len(gaps) < 2:
        return np.full(len(planes) + 1, 0.5)
    beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1]))
    bridged = np.where(gaps > 1.5 * beside, beside, gaps)
    return np.pad(bridged, 1, mode="edge") / 2


def _toggleInside(pixels: np.ndarray, polygon: np.ndarray) -> None:
    """Invert the pixels that have an odd number of the polygon's edges to their left."""
    (y0, x0), (y1, x1) = polygon.T, np.roll(polygon, -1, axis=0).T
    ys = np.arange(len(pixels))[:, None]
    rows, edges = np.nonzero((y0 <= ys) != (y1 <= ys))
    xs = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    crossings = np.zeros((len(pixels), pixels.shape[1] + 1), np.uint8)
    np.bitwise_xor.at(crossings, (rows, np.ceil(xs).astype(int)), 1)
    pixels ^= np.bitwise_xor.accumulate(crossings[:, :-1], axis=1)
