"""Keeps structures rigid, each with a pose of its own."""

import numpy as np
import torch
from scipy import sparse

from ..geometry.grid import Grid, apply_matrix
from ..geometry.image import Image
from ..rigid.fitting import best_rotations

LEAST_WEIGHT = 0.05  # in a piece's pose, of a node that lies just outside the piece


class Rigidity:
    """Replaces a field, over each piece, by the rigid motion that is nearest to it.

    `pieces` numbers the pieces from 1. With `whole_cells`, every cell of the field that a piece
    touches is rigid. Coarse levels do without, as their cells reach far beyond the piece.
    """

    def __init__(
        self, pieces: Image, matrix: np.ndarray, grid: Grid, device: torch.device, whole_cells: bool
    ) -> None:
        indices = np.nonzero(pieces.voxels)
        places = apply_matrix(
            grid.world_to_voxel @ pieces.grid.voxel_to_world, np.transpose(indices)
        )
        inside = np.all((places > -1) & (places < grid.shape), axis=1)
        places, numbers = places[inside], pieces.voxels[indices][inside]

        def nodes_at(rounded: np.ndarray) -> np.ndarray:
            return np.ravel_multi_index(tuple(rounded.astype(int).T), grid.shape, mode="clip")

        owners, nearest = np.zeros(grid.voxel_count, np.int64), nodes_at(np.rint(places))
        if whole_cells:
            for corner in np.ndindex(2, 2, 2):
                owners[nodes_at(np.floor(places) + corner)] = numbers
        owners[nearest] = numbers
        nodes = np.flatnonzero(owners)
        voxels_per_node = np.prod(np.maximum(grid.spacing_mm / pieces.grid.spacing_mm, 1))
        filled = np.bincount(nearest, minlength=grid.voxel_count)[nodes] / voxels_per_node
        _, self._owners = np.unique(owners[nodes], return_inverse=True)
        weights = np.maximum(filled, LEAST_WEIGHT)
        weights /= np.bincount(self._owners, weights)[self._owners]
        self._averaging = sparse.csr_array(
            (weights, (self._owners, np.arange(len(nodes)))),
            shape=(self._owners.max(initial=0) + 1, len(nodes)),
        )
        self._shares = 1.0 if whole_cells else np.minimum(filled, 1)[:, None]
        self._nodes = torch.as_tensor(nodes, device=device)
        self._places = np.transpose(np.unravel_index(nodes, grid.shape))
        points_mm = grid.to_world(self._places)
        self._arms_mm = points_mm - (self._averaging @ points_mm)[self._owners]
        self._linear, self._to_moving = matrix[:3, :3], matrix @ grid.voxel_to_world

    def __call__(self, field: torch.Tensor) -> torch.Tensor:
        if not len(self._places):
            return field
        flat = field.flatten(1)
        reached = self._places + flat[:, self._nodes].cpu().numpy().T
        reached_mm = apply_matrix(self._to_moving, reached)
        centers_mm = (self._averaging @ reached_mm)[self._owners]
        products = (reached_mm - centers_mm)[:, :, None] * self._arms_mm[:, None]
        covariances = (self._averaging @ products.reshape(-1, 9)).reshape(-1, 3, 3)
        # A piece as thin as a line or a slice leaves a turn open: the linear part settles it.
        turns = best_rotations(covariances + 1e-3 * self._linear)
        rigid_mm = centers_mm + np.einsum("nij,nj->ni", turns[self._owners], self._arms_mm)
        change = self._shares * (apply_matrix(np.linalg.inv(self._to_moving), rigid_mm) - reached)
        change = torch.as_tensor(change.T, dtype=field.dtype, device=field.device)
        return flat.index_add(1, self._nodes, change).view(field.shape)
