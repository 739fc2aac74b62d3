"""Keeps structures rigid, each with a pose of its own."""

import numpy as np
import torch
from scipy import ndimage, sparse

from ..geometry.grid import Grid, apply_matrix
from ..geometry.image import Image
from ..geometry.transform import Transform
from ..rigid.fitting import best_rotations

LEAST_WEIGHT = 0.05  # in a piece's pose, of a node that lies just outside the piece
MAX_TESTED_VOXELS = 50_000


class Rigidity:
    """Replaces a field, over each piece, by the rigid motion that is nearest to it.

    `pieces` numbers the pieces from 1. With `whole_cells`, every cell of the field that a piece
    touches is rigid. Coarse levels do without, as their cells reach far beyond the piece.
    """

    def __init__(
        self, pieces: Image, matrix: np.ndarray, grid: Grid, device: torch.device, whole_cells: bool
    ) -> None:
        owners, filled = _owners(pieces, grid)
        if whole_cells:
            around = ndimage.maximum_filter(owners.reshape(grid.shape), 3).ravel()
            owners = np.where(owners > 0, owners, around)
        nodes = np.flatnonzero(owners)
        self._shares = 1.0 if whole_cells else filled[nodes, None]
        self._nodes = torch.as_tensor(nodes, device=device)
        self._places = np.transpose(np.unravel_index(nodes, grid.shape))
        weights = np.maximum(filled[nodes], LEAST_WEIGHT)
        self._bodies = _Bodies(grid.to_world(self._places), owners[nodes], weights, matrix)
        self._to_moving = matrix @ grid.voxel_to_world

    def __call__(self, field: torch.Tensor) -> torch.Tensor:
        if not len(self._places):
            return field
        flat = field.flatten(1)
        reached = self._places + flat[:, self._nodes].cpu().numpy().T
        rigid_mm = self._bodies.nearest_mm(apply_matrix(self._to_moving, reached))
        change = self._shares * (apply_matrix(np.linalg.inv(self._to_moving), rigid_mm) - reached)
        change = torch.as_tensor(change.T, dtype=field.dtype, device=field.device)
        return flat.index_add(1, self._nodes, change).view(field.shape)


def bending_mm(pieces: Image, transform: Transform) -> float:
    """How far, at most, the transform puts a piece's voxel from where a rigid motion would."""
    places = np.flatnonzero(pieces.voxels)
    places = places[:: len(places) // MAX_TESTED_VOXELS + 1]
    points_mm = pieces.grid.to_world(np.transpose(np.unravel_index(places, pieces.grid.shape)))
    bodies = _Bodies(points_mm, pieces.voxels.take(places), np.ones(len(places)), transform.matrix)
    reached_mm = transform.map_points(points_mm)
    return float(np.linalg.norm(bodies.nearest_mm(reached_mm) - reached_mm, axis=1).max())


class _Bodies:
    """Weighted points, of which those with one number form one rigid body."""

    def __init__(
        self, points_mm: np.ndarray, numbers: np.ndarray, weights: np.ndarray, matrix: np.ndarray
    ) -> None:
        bodies, self._owners = np.unique(numbers, return_inverse=True)
        shares = weights / np.bincount(self._owners, weights)[self._owners]
        self._averaging = sparse.csr_array(
            (shares, (self._owners, np.arange(len(shares)))), shape=(len(bodies), len(shares))
        )
        self._arms_mm = points_mm - (self._averaging @ points_mm)[self._owners]
        # A body as thin as a line leaves a turn open, which the linear alignment then settles.
        self._hint = 1e-6 * matrix[:3, :3]

    def nearest_mm(self, reached_mm: np.ndarray) -> np.ndarray:
        """The points, with each body moved rigidly as near to `reached_mm` as it goes."""
        centers_mm = (self._averaging @ reached_mm)[self._owners]
        products = (reached_mm - centers_mm)[:, :, None] * self._arms_mm[:, None]
        covariances = (self._averaging @ products.reshape(-1, 9)).reshape(-1, 3, 3)
        turns = best_rotations(covariances + self._hint)
        return centers_mm + np.einsum("nij,nj->ni", turns[self._owners], self._arms_mm)


def _owners(pieces: Image, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """For each node, a piece that has a voxel nearest to it, and the share that pieces fill."""
    indices = np.nonzero(pieces.voxels)
    to_node = grid.world_to_voxel @ pieces.grid.voxel_to_world
    places = np.rint(apply_matrix(to_node, np.transpose(indices))).astype(int)
    inside = np.all((places >= 0) & (places < grid.shape), axis=1)
    nearest = np.ravel_multi_index(tuple(places[inside].T), grid.shape)
    owners = np.zeros(grid.voxel_count, np.int32)
    owners[nearest] = pieces.voxels[indices][inside]
    voxels_per_node = np.prod(np.maximum(grid.spacing_mm / pieces.grid.spacing_mm, 1))
    return owners, np.minimum(np.bincount(nearest, minlength=len(owners)) / voxels_per_node, 1)
