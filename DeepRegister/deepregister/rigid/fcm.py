"""The rigid start by fuzzy C-means (Chen, Liu and Lei), and our 3D form of it.

The shift is the difference of the intensity centroids. The object's coordinates are split into
two fuzzy clusters, and the line through their centres is its axis. In 3D a second split, across
the first axis, gives the second one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.grid import affine_matrix
from ..geometry.volume import Pair
from .foreground import Foreground, find_foreground
from .poses import plane_normals

MAX_ITERATIONS = 100
MOST_POINTS = 3000
TOLERANCE = 1e-4  # of the object's radius: the centres have settled when they move less


@dataclass(frozen=True, eq=False)
class ObjectPose:
    """Where one image's object lies."""

    centroid_mm: np.ndarray
    centers_mm: np.ndarray  # (splits, 2, 3): one split in 2D, two in 3D
    axes: np.ndarray  # right-handed unit columns; in 2D the last is the plane's normal
    iterations: tuple[int, ...]  # of each split

    @property
    def tilt_deg(self) -> float:
        """The first axis' angle from x towards y."""
        return float(np.degrees(np.arctan2(self.axes[1, 0], self.axes[0, 0])))

    def to_dict(self) -> dict[str, Any]:
        return {
            "centroid_mm": self.centroid_mm.tolist(),
            "centers_mm": self.centers_mm.tolist(),
            "axes": self.axes.T.tolist(),
            "tilt_deg": self.tilt_deg,
            "iterations": list(self.iterations),
        }


@dataclass(frozen=True, eq=False)
class FcmResult:
    fixed: ObjectPose
    moving: ObjectPose

    @property
    def matrix(self) -> np.ndarray:
        """The plain method's answer: centroid onto centroid, axes onto axes."""
        rotation = self.moving.axes @ self.fixed.axes.T
        return affine_matrix(rotation, self.moving.centroid_mm - rotation @ self.fixed.centroid_mm)

    @property
    def rotation_deg(self) -> float:
        return float(np.degrees(Rotation.from_matrix(self.matrix[:3, :3]).magnitude()))

    @property
    def translation_mm(self) -> np.ndarray:
        return self.moving.centroid_mm - self.fixed.centroid_mm

    def to_dict(self) -> dict[str, Any]:
        return {
            "fixed": self.fixed.to_dict(),
            "moving": self.moving.to_dict(),
            "rotation_deg": self.rotation_deg,
            "translation_mm": self.translation_mm.tolist(),
            "matrix": self.matrix.tolist(),
        }


def fcm_start(pair: Pair) -> FcmResult:
    """The plain method, with no search and no refinement."""
    return compare_objects(
        find_foreground(pair.fixed, pair.fixed_mask), find_foreground(pair.moving, pair.moving_mask)
    )


def compare_objects(fixed: Foreground, moving: Foreground) -> FcmResult:
    normals = plane_normals(fixed.grid, moving.grid) if fixed.grid.is_flat else (None, None)
    return FcmResult(object_pose(fixed, normals[0]), object_pose(moving, normals[1]))


def object_pose(foreground: Foreground, normal: np.ndarray | None) -> ObjectPose:
    """The object's axes. `normal` is that of a flat image, and None for a volume."""
    remaining = np.eye(3) if normal is None else np.eye(3) - np.outer(normal, normal)
    points_mm = object_points(foreground)
    middle_mm = points_mm.mean(axis=0)
    axes, centers, iterations = [], [], []
    for _ in range(2 if normal is None else 1):
        points = (points_mm - middle_mm) @ remaining
        found, count = fuzzy_c_means(points, first_centers(points))
        axis = found[1] - found[0]
        if np.linalg.norm(axis) < 1e-6:  # a point or a line has no such axis, and any will do
            axis = remaining[np.argmax(np.diag(remaining))]
        axes.append(axis / np.linalg.norm(axis))
        centers.append(found + middle_mm)
        iterations.append(count)
        remaining = remaining - np.outer(axes[-1], axes[-1])
    second = axes[1] if normal is None else np.cross(normal, axes[0])
    frame = np.column_stack([axes[0], second, np.cross(axes[0], second)])
    # An axis of symmetry has no narrower end: it takes its direction from the other two.
    skews = (((points_mm - middle_mm) @ frame) ** 3).sum(axis=0)
    weakest = int(abs(skews).argmin())
    if normal is None and skews[2] < 0 and weakest < 2:
        frame[:, [weakest, 2]] *= -1
        centers[weakest] = centers[weakest][::-1]
    return ObjectPose(foreground.centroid_mm, np.array(centers), frame, tuple(iterations))


def object_points(foreground: Foreground) -> np.ndarray:
    """The object's coordinates: in a volume, those on a lattice of a few thousand voxels."""
    step = 1 if foreground.grid.is_flat else int(np.cbrt(foreground.inside.sum() / MOST_POINTS)) + 1
    return foreground.grid.to_world(step * np.argwhere(foreground.inside[::step, ::step, ::step]))


def first_centers(points: np.ndarray) -> np.ndarray:
    """Our deterministic rule: the means of the two halves of the object along its longest axis.

    The second centre is at the narrower end, so that the order turns with the object.
    """
    centered = points - points.mean(axis=0)
    along = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
    if along @ along**2 < 0:
        along = -along
    return np.array([points[along <= 1e-9].mean(axis=0), points[along >= -1e-9].mean(axis=0)])


def fuzzy_c_means(
    points: np.ndarray, centers: np.ndarray, max_iterations: int = MAX_ITERATIONS
) -> tuple[np.ndarray, int]:
    """Two clusters with fuzzy exponent 2: their final centres, and the iterations that ran."""
    tolerance = TOLERANCE * np.sqrt(points.var(axis=0).sum())
    columns = np.ascontiguousarray(points.T)
    squared_norms = (columns**2).sum(axis=0) + 1e-9
    for iteration in range(1, max_iterations + 1):
        squared = squared_norms - 2 * centers @ columns + (centers**2).sum(axis=1, keepdims=True)
        weights = (squared[::-1] / (squared[0] + squared[1])) ** 2
        previous, centers = centers, weights @ points / weights.sum(axis=1, keepdims=True)
        if np.linalg.norm(centers - previous) <= tolerance:
            return centers, iteration
    return centers, max_iterations
