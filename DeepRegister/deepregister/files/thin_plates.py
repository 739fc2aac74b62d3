"""Thin-plate splines, which Slicer's landmark registrations make. Evaluated exactly."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..geometry.grid import Grid, affine_matrix, as_shape
from ..geometry.transform import Affine, Step

MAX_POINTS = 3_000  # fitting takes their cube
BLOCK_DISTANCES = 1 << 19
NEWTON_STEPS, TOLERANCE_MM = 40, 1e-4
FLAT_MM = 0.01
SAMPLES_PER_AXIS = 96


@dataclass(frozen=True, eq=False)
class ThinPlate:
    """`p + sum(weights * |p - centres|)`, or its inverse."""

    centers_mm: np.ndarray
    weights: np.ndarray
    inverted: bool = False

    def inverse(self) -> "ThinPlate":
        return replace(self, inverted=not self.inverted)

    def map_points(self, points_mm: np.ndarray) -> np.ndarray:
        blocks = torch.from_numpy(points_mm).split(BLOCK_DISTANCES // len(self.weights))
        return torch.cat(list(map(self._solve if self.inverted else self._bend, blocks))).numpy()

    def surroundings(self) -> Grid:
        """A grid on which to sample it, where no image gives one."""
        spacing_mm = 2 * np.ptp(self.centers_mm, axis=0).max() / (SAMPLES_PER_AXIS - 1)
        middle_mm = (self.centers_mm.min(axis=0) + self.centers_mm.max(axis=0)) / 2
        first_mm = middle_mm - spacing_mm * (SAMPLES_PER_AXIS - 1) / 2
        steps_mm = spacing_mm * np.eye(3)[::-1]
        return Grid(as_shape([SAMPLES_PER_AXIS] * 3), affine_matrix(steps_mm, first_mm))

    def _bend(self, points: torch.Tensor) -> torch.Tensor:
        distances = torch.cdist(points, torch.from_numpy(self.centers_mm))
        return torch.addmm(points, distances, torch.from_numpy(self.weights))

    def _solve(self, targets: torch.Tensor) -> torch.Tensor:
        centers, weights = torch.from_numpy(self.centers_mm), torch.from_numpy(self.weights)
        moments = (weights[:, :, None] * centers[:, None]).flatten(1)
        points, waiting = targets.clone(), torch.arange(len(targets))
        for step in range(NEWTON_STEPS):
            distances = torch.cdist(points[waiting], centers)
            misses = points[waiting] + distances @ weights - targets[waiting]
            far = misses.norm(dim=1) > TOLERANCE_MM
            waiting, nearness = waiting[far], 1 / distances[far].clamp(min=TOLERANCE_MM)
            if not len(waiting):
                break
            slopes = (nearness @ weights)[:, :, None] * points[waiting, None]
            slopes += torch.eye(3) - (nearness @ moments).reshape(-1, 3, 3)
            damping = 1 if step < 6 else 0.5  # full steps can circle around a landmark's cusp
            points[waiting] -= damping * torch.linalg.solve(slopes, misses[far])
        return points


def thin_plate_steps(sources_mm: np.ndarray, targets_mm: np.ndarray) -> list[Step]:
    """The bending, then the affine. Raises `ValueError` for points that define no spline."""
    count = len(sources_mm)
    if not 4 <= count <= MAX_POINTS or targets_mm.shape != sources_mm.shape:
        raise ValueError(f"a thin-plate spline needs 4 to {MAX_POINTS:,} pairs of points")
    basis = np.column_stack([sources_mm, np.ones(count)])
    if np.linalg.matrix_rank(sources_mm - sources_mm.mean(axis=0), FLAT_MM) < 3:
        raise ValueError("its landmarks lie in one plane, which leaves the rest of space open")
    distances_mm = np.linalg.norm(sources_mm[:, None] - sources_mm, axis=2)
    system = np.block([[distances_mm, basis], [basis.T, np.zeros((4, 4))]])
    solution = np.linalg.solve(system, np.pad(targets_mm, ((0, 4), (0, 0))))
    weights, linear, offset_mm = solution[:count], solution[count:-1].T, solution[-1]
    bending = ThinPlate(sources_mm, np.ascontiguousarray(np.linalg.solve(linear, weights.T).T))
    return [bending, Affine(affine_matrix(linear, offset_mm))]
