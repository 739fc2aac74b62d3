"""Pulls a field through guide points."""

from dataclasses import dataclass

import numpy as np
import torch

from ..geometry.grid import Grid, apply_matrix
from ..geometry.transform import Transform
from ..primitives import sample, warp

REACH_PER_MISS = 1.5  # a Gaussian this much wider than it is high squeezes tissue by 40 % at most
LEAST_REACH_VOXELS = 1.5
NARROWEST_VOXELS = 0.5


@dataclass(frozen=True, eq=False)
class Guides:
    """Pairs of points, each of shape (N, 3), that the transform is to bring together."""

    fixed_mm: np.ndarray
    moving_mm: np.ndarray

    def misses_mm(self, transform: Transform) -> np.ndarray:
        return np.linalg.norm(transform.map_points(self.fixed_mm) - self.moving_mm, axis=1)

    def reach_mm(self, transform: Transform) -> np.ndarray:
        """How wide a pull each guide needs, so as to take the tissue around it along."""
        return REACH_PER_MISS * self.misses_mm(transform)


class Pull:
    """Adds the smooth bump to a field that meets every guide exactly.

    Each guide's bump is a sum of Gaussians, from its reach down to a voxel. The wide ones weigh
    most and carry the neighbourhood; the narrow ones settle what close guides dispute.
    """

    def __init__(
        self,
        guides: Guides,
        reach_mm: np.ndarray,
        matrix: np.ndarray,
        grid: Grid,
        device: torch.device,
    ) -> None:
        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        last, voxel_mm = np.array(grid.shape) - 1, grid.finest_spacing_mm
        places = grid.to_voxel(guides.fixed_mm)
        wanted = grid.to_voxel(apply_matrix(np.linalg.inv(matrix), guides.moving_mm)) - places
        near = grid.padded(1).contains(guides.fixed_mm)
        places, wanted = places[near].clip(0, last), wanted[near] * (last > 0)
        reach_mm = np.maximum(reach_mm[near], LEAST_REACH_VOXELS * voxel_mm)
        octaves = np.log2(reach_mm.max(initial=voxel_mm) / (NARROWEST_VOXELS * voxel_mm))
        shares = 0.5 ** np.arange(int(octaves) + 1)
        sigmas_mm = np.maximum(np.outer(shares, reach_mm), NARROWEST_VOXELS * voxel_mm)

        # Gaussians and linear interpolation both separate by axis.
        response = np.ones((len(shares), len(places), len(places))) * shares[:, None, None] ** 2
        profiles = []
        for size, spacing_mm, place in zip(grid.shape, grid.spacing_mm, places.T, strict=True):
            offsets = np.arange(size) - place[:, None]
            profile = np.exp(-0.5 * (offsets * spacing_mm / sigmas_mm[..., None]) ** 2)
            profile[profile < 1e-6] = 0  # denormal numbers are slow
            response *= np.maximum(1 - np.abs(offsets), 0) @ profile.swapaxes(1, 2)
            profiles.append(profile.reshape(-1, size))
        solver = np.linalg.pinv(response.sum(axis=0), rcond=1e-6)
        self._heights = tensor(np.concatenate([share**2 * solver for share in shares]))
        self._profiles = [tensor(profile) for profile in profiles]
        self._places, self._wanted = tensor(places), tensor(wanted)

    def __call__(self, field: torch.Tensor) -> torch.Tensor:
        if not len(self._places):
            return field
        heights = self._heights @ (self._wanted - sample(field, self._places).T)
        along_z, along_y, along_x = self._profiles
        columns = heights.T[:, None] * along_z.T
        return field + (columns[:, :, None] * along_y.T) @ along_x


def carried(
    field: torch.Tensor, guides: Guides, reach_mm: np.ndarray, matrix: np.ndarray, grid: Grid
) -> torch.Tensor:
    """The field, followed by a bump that takes each guide on from where it lands.

    A bump that is added folds tissue which is squeezed already. Composed, their Jacobians multiply.
    """
    places = grid.to_voxel(guides.fixed_mm)
    shifts = sample(field, torch.as_tensor(places, dtype=field.dtype, device=field.device))
    landed = places + shifts.T.cpu().numpy()
    left_mm = apply_matrix(np.linalg.inv(matrix), guides.moving_mm) - grid.to_world(landed)
    from_mm = grid.to_world(landed.clip(0, np.array(grid.shape) - 1))  # as `warp` reads the bump
    near = grid.padded(1).contains(guides.fixed_mm)
    onward = Guides(from_mm[near], (from_mm + left_mm)[near])
    bump = Pull(onward, reach_mm[near], np.eye(4), grid, field.device)(torch.zeros_like(field))
    return field + warp(bump, np.eye(4), grid.shape, field)
