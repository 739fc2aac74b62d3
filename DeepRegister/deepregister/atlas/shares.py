"""Soft labels whose size does not grow with the number of classes. Class 0 is the background."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numba import prange

from ..geometry.grid import Grid
from ..geometry.transform import Transform, slabs
from ..primitives.dispatch import kernel
from ..primitives.sampling import _split

WHOLE = 255
CHUNK_VALUES = 1 << 22  # points times classes


@dataclass(frozen=True, eq=False)
class Shares:
    """Each voxel's likeliest class and its runner-up, on the CPU."""

    first: torch.Tensor  # int16, of the grid's shape
    second: torch.Tensor
    doubt: torch.Tensor  # uint8: the runner-up's share, out of `WHOLE`
    grid: Grid

    @classmethod
    def certain(cls, numbers: torch.Tensor, grid: Grid) -> "Shares":
        return cls(numbers, numbers, torch.zeros(grid.shape, dtype=torch.uint8), grid)

    @classmethod
    def empty(cls, grid: Grid) -> "Shares":
        kinds = torch.int16, torch.int16, torch.uint8
        first, second, doubt = (torch.zeros(grid.shape, dtype=kind) for kind in kinds)
        return cls(first, second, doubt, grid)

    @classmethod
    def voted(
        cls, grid: Grid, classes: int, votes: Callable[[np.ndarray], torch.Tensor]
    ) -> "Shares":
        """`votes` gives (N, classes) weights for (N, 3) world points."""
        shares = cls.empty(grid)
        for places, points_mm in _chunks(grid, classes):
            for whole, part in zip(shares.parts, leaders(votes(points_mm)), strict=True):
                whole.view(-1)[places] = part
        return shares

    @property
    def parts(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        return self.first, self.second, self.doubt

    @property
    def certainty(self) -> float:
        """The Dice to expect if the shares were true chances, averaged over the classes.

        A class that only ever comes second counts as missed, and one without a share as absent.
        """
        doubt = self.doubt.numpy().ravel()
        first, second = self.first.numpy().ravel(), self.second.numpy().ravel()
        doubted, sizes = np.flatnonzero(doubt), np.bincount(first, minlength=second.max() + 1)
        lost, rivalled = (
            np.bincount(numbers[doubted], doubt[doubted] / WHOLE, len(sizes))
            for numbers in (first, second)
        )
        found = np.flatnonzero((sizes + rivalled)[1:] >= 1) + 1
        expected = 2 * (sizes - lost)[found] / (2 * sizes - lost + rivalled)[found]
        return float(expected.mean()) if len(found) else 0.0

    def at(self, points_voxels: torch.Tensor, classes: int) -> torch.Tensor:
        """Interpolated (N, classes) shares. Beyond the grid is background."""
        out = torch.zeros(len(points_voxels), classes)
        _interpolate_kernel(*self.parts, points_voxels, out)
        return out

    def at_mm(self, points_mm: np.ndarray, classes: int) -> torch.Tensor:
        return self.at(voxels_of(self.grid, points_mm), classes)

    def on_grid(self, grid: Grid, classes: int) -> "Shares":
        if grid.matches(self.grid):
            return self
        return Shares.voted(grid, classes, lambda points_mm: self.at_mm(points_mm, classes))


def voxels_of(grid: Grid, points_mm: np.ndarray) -> torch.Tensor:
    """A slice stands for every plane parallel to it."""
    points = torch.from_numpy(Transform.from_matrix(grid.world_to_voxel).map_points(points_mm))
    if grid.shape[0] == 1:
        points[:, 0] = 0
    return points.float()


def leaders(votes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The parts of `Shares`, from (..., classes) weights that are not negative."""
    shape = votes.shape[:-1]
    first, second = (torch.empty(shape.numel(), dtype=torch.int16) for _ in range(2))
    doubt = torch.empty(shape.numel(), dtype=torch.uint8)
    _leaders_kernel(votes.cpu().reshape(-1, votes.shape[-1]), first, second, doubt)
    return first.view(shape), second.view(shape), doubt.view(shape)


def _chunks(grid: Grid, classes: int) -> Iterator[tuple[slice, np.ndarray]]:
    size = max(1, CHUNK_VALUES // classes)
    for slices, slab_mm in slabs(grid):
        points_mm, offset = slab_mm.reshape(-1, 3), slices.start * grid.shape[1] * grid.shape[2]
        for start in range(0, len(points_mm), size):
            part = points_mm[start : start + size]
            yield slice(offset + start, offset + start + len(part)), part


@kernel
def _leaders_kernel(
    votes: np.ndarray, first: np.ndarray, second: np.ndarray, doubt: np.ndarray
) -> None:
    for n in prange(len(votes)):
        best, rival, most, next_most = 0, 0, votes[n, 0], np.float32(0)
        for number in range(1, votes.shape[1]):
            vote = votes[n, number]
            if vote > most:
                best, rival, most, next_most = number, best, vote, most
            elif vote > next_most:
                rival, next_most = number, vote
        first[n], second[n] = best, rival
        doubt[n] = min(int(WHOLE * next_most / (most + next_most + 1e-20) + 0.5), WHOLE // 2)


@kernel
def _interpolate_kernel(
    first: np.ndarray, second: np.ndarray, doubt: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    depth, height, width = first.shape
    for n in prange(len(points)):
        inside = True
        for axis in range(3):
            inside &= -0.5 <= points[n, axis] <= first.shape[axis] - 0.5
        if not inside:
            out[n, 0] = 1
            continue
        z, along_z = _split(points[n, 0], depth)
        y, along_y = _split(points[n, 1], height)
        x, along_x = _split(points[n, 2], width)
        for dz in range(min(2, depth)):
            for dy in range(min(2, height)):
                row = (along_z if dz else 1 - along_z) * (along_y if dy else 1 - along_y)
                for dx in range(min(2, width)):
                    weight = row * (along_x if dx else 1 - along_x)
                    at = np.int64(z) + dz, np.int64(y) + dy, np.int64(x) + dx
                    if doubt[at]:
                        rivalled = weight * doubt[at] / WHOLE
                        out[n, second[at]] += rivalled
                        weight -= rivalled
                    out[n, first[at]] += weight
