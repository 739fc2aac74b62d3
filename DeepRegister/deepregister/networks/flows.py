"""Maps that cannot fold, whatever a network puts into them. Positions are its input's voxels."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch

from ..geometry.grid import Grid, Shape, affine_matrix, as_shape
from ..geometry.transform import Transform
from .gradients import sampled

MAX_SLOPE = 0.9
AFFINE_STEPS = 8  # an even power, so that the determinant is never negative


@dataclass(frozen=True)
class Lattice:
    """Every `stride`-th voxel of the network's input, from the first."""

    shape: Shape
    stride: Shape
    device: torch.device

    @property
    def scale(self) -> torch.Tensor:
        return _tensors(self)[0]

    @property
    def points(self) -> torch.Tensor:
        """Of shape (N, 3)."""
        return _tensors(self)[1]

    def within(self, grid: Grid) -> Grid:
        return Grid(self.shape, grid.voxel_to_world @ np.diag([*self.stride, 1]))


@lru_cache(maxsize=16)
def _tensors(lattice: Lattice) -> tuple[torch.Tensor, torch.Tensor]:
    scale = np.array(lattice.stride, np.float32)
    points = np.indices(lattice.shape, np.float32).reshape(3, -1).T * scale
    with torch.inference_mode(False):  # training may use them later
        return (
            torch.from_numpy(scale).to(lattice.device),
            torch.from_numpy(np.ascontiguousarray(points)).to(lattice.device),
        )


@dataclass(frozen=True, eq=False)
class Flow:
    """Follows a velocity field in equal steps, so short that each is one-to-one.

    `p + step(p)` is invertible, with a positive determinant everywhere, if the slopes of each
    component add up to less than 1. Under linear interpolation, no slope exceeds the greatest
    difference between neighbours.
    """

    velocity: torch.Tensor  # (3, *lattice.shape), in the lattice's own steps
    lattice: Lattice

    @cached_property
    def count(self) -> int:
        velocity = self.velocity.detach()
        slopes = velocity.new_zeros(3)
        for dim in (1, 2, 3):
            if velocity.shape[dim] > 1:
                slopes += velocity.diff(dim=dim).abs().amax((1, 2, 3))
        return int(slopes.max().nan_to_num(0) / MAX_SLOPE) + 1

    def map_voxels(self, points: torch.Tensor) -> torch.Tensor:
        points = points / self.lattice.scale
        for _ in range(self.count):
            points = points.add(sampled(self.velocity, points).T, alpha=1 / self.count)
        return points * self.lattice.scale

    def within_plane(self) -> "Flow":
        velocity = self.velocity[:, self.lattice.shape[0] // 2, None].clone()
        velocity[0] = 0
        return Flow(velocity, replace(self.lattice, shape=as_shape(velocity.shape[1:])))


@dataclass(frozen=True, eq=False)
class AffineFlow:
    """Follows the velocity `rates @ (p - center, 1)`."""

    rates: torch.Tensor  # (3, 4)
    center: torch.Tensor

    @classmethod
    def fitted(
        cls, velocity: torch.Tensor, weights: torch.Tensor, lattice: Lattice
    ) -> "AffineFlow":
        """The least-squares fit to a velocity field, under weights that add up to 1."""
        center = lattice.points[-1] / 2
        units = torch.cat([center.clamp(min=1), torch.ones_like(center[:1])])
        basis = torch.nn.functional.pad(lattice.points - center, (0, 1), value=1.0) / units
        weighted = basis.T * weights.flatten()
        ridge = 0.01 * torch.eye(4, device=basis.device)
        targets = weighted @ (velocity.flatten(1).T * lattice.scale)
        return cls(torch.linalg.solve_ex(weighted @ basis + ridge, targets)[0].T / units, center)

    @cached_property
    def _parts(self) -> tuple[torch.Tensor, torch.Tensor]:
        step = torch.nn.functional.pad(self.rates / AFFINE_STEPS, (0, 0, 0, 1))
        matrix = (step + torch.eye(4, device=step.device)).matrix_power(AFFINE_STEPS)
        return matrix[:3, :3], matrix[:3, 3] + self.center - matrix[:3, :3] @ self.center

    def map_voxels(self, points: torch.Tensor) -> torch.Tensor:
        linear, offset = self._parts
        return torch.addmm(offset, points, linear.T)

    def to_transform(self, grid: Grid) -> Transform:
        matrix = affine_matrix(*(part.detach().cpu().numpy() for part in self._parts))
        return Transform.from_matrix(grid.voxel_to_world @ matrix @ grid.world_to_voxel)

    def within_plane(self) -> "AffineFlow":
        rates, center = self.rates.clone(), self.center.clone()
        rates[0] = rates[:, 0] = center[0] = 0
        return AffineFlow(rates, center)
