"""Rotations and rigid matrices. None of them is a mirror image."""

from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.grid import Grid, affine_matrix, apply_matrix


def plane_normals(first: Grid, second: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Two flat grids' normals, on the same side: turning a slice over would mirror it."""
    normal, other = _normal(first), _normal(second)
    return normal, other if normal @ other > -1e-6 else -other


def _normal(grid: Grid) -> np.ndarray:
    normal = np.cross(grid.axes[:, 2], grid.axes[:, 1])
    return normal / np.linalg.norm(normal)


def onto_plane(matrix: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """The nearest matrix that lays a flat `source` in the plane of `target`."""
    if not source.is_flat:
        return matrix
    normal = _normal(Grid(source.shape, matrix @ source.voxel_to_world))
    target_normal = _normal(target) * (1 if normal @ _normal(target) > -1e-6 else -1)
    # Two reflections make the least rotation between the normals.
    halfway = (normal + target_normal) / np.linalg.norm(normal + target_normal)
    turn = _reflection(halfway) @ _reflection(normal)
    center_mm = apply_matrix(matrix, source.center_mm)
    landing_mm = center_mm - target_normal * ((center_mm - target.center_mm) @ target_normal)
    return affine_matrix(turn, landing_mm - turn @ center_mm) @ matrix


def _reflection(normal: np.ndarray) -> np.ndarray:
    return np.eye(3) - 2 * np.outer(normal, normal)


def poses_through(linears: np.ndarray, source_mm: np.ndarray, targets_mm: np.ndarray) -> np.ndarray:
    """The (N, 4, 4) matrices with these linear parts that take one point to each target."""
    offsets = targets_mm - linears @ source_mm
    poses = np.zeros((len(offsets), 4, 4))
    poses[:, :3, :3], poses[:, :3, 3], poses[:, 3, 3] = linears, offsets, 1
    return poses


@lru_cache
def axis_swaps() -> np.ndarray:
    """The 24 rotations that map the axes onto each other."""
    return Rotation.create_group("O").as_matrix()


def turns_about(axis: np.ndarray, count: int) -> np.ndarray:
    return Rotation.from_rotvec(np.outer(np.arange(count) * 2 * np.pi / count, axis)).as_matrix()


@lru_cache
def spread_rotations(count: int) -> np.ndarray:
    """Rotations spread evenly over all there are, on Alexa's super-Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    alpha, beta = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204288
    quaternions = [
        inner * np.sin(alpha),
        inner * np.cos(alpha),
        outer * np.sin(beta),
        outer * np.cos(beta),
    ]
    return Rotation.from_quat(np.stack(quaternions, axis=1)).as_matrix()


@lru_cache
def generators(dimension: int, affine: bool) -> np.ndarray:
    """The (parameters, 4, 4) directions in which a pose may change: shifts, turns, strains."""
    units = np.eye(16).reshape(4, 4, 4, 4)
    axes = range(dimension)
    shifts = [units[a, 3] for a in axes]
    turns = [units[a, b] - units[b, a] for a in axes for b in range(a)]
    strains = [units[a, b] + units[b, a] for a in axes for b in range(a + 1)]
    return np.array(shifts + turns + (strains if affine else []))
