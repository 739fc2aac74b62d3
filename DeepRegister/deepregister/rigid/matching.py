"""A pair as the linear stages see it: sparse samples of one scan against all of the other."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import ndimage

from ..geometry.grid import affine_matrix, apply_matrix
from ..geometry.volume import Pair, Volume
from ..primitives import blur, sample
from .foreground import Foreground, dimension_of, find_foreground, side_mm
from .information import Information, mutual_information
from .poses import onto_plane
from .pyramid import at_spacing

SAMPLE_COUNT = 8192
CROPPED_SHARE = 0.35  # an object that covers this much of the image's border is a crop
SWAP_RATIO = 0.9  # the moving scan gives the samples when its size is below this share
MASKED_OUT = -1e6  # so low that whatever is interpolated from it is negative


class Detail(NamedTuple):
    """How closely the scans are compared."""

    voxels_across: int  # the sampled region
    sample_count: int
    bin_count: int


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume
    mask: Volume | None

    @cached_property
    def foreground(self) -> Foreground:
        return find_foreground(self.volume, self.mask)

    @cached_property
    def region(self) -> np.ndarray:
        """The voxels of the foreground's grid that are worth comparing."""
        inside = self.foreground.inside
        if self.mask is not None:
            return inside
        axes = [axis for axis in range(3) if inside.shape[axis] > 1]
        if np.mean([inside.take([0, -1], axis).mean() for axis in axes]) > CROPPED_SHARE:
            return np.ones_like(inside)  # what is dark in a crop is anatomy too
        return ndimage.maximum_filter(inside, 3 if len(axes) == 3 else 9)

    @cached_property
    def size_mm(self) -> float:
        return side_mm(self.foreground.grid, int(self.region.sum()))

    @cached_property
    def samples_mm(self) -> np.ndarray:
        """Points in the region. However many are taken from the front, they cover it evenly."""
        voxels = np.argwhere(self.region)
        spread = even_sequence(SAMPLE_COUNT, 4)
        indices = voxels[(spread[:, 0] * len(voxels)).astype(int)] + spread[:, 1:] - 0.5
        grid = self.volume.grid
        indices = apply_matrix(grid.world_to_voxel @ self.foreground.grid.voxel_to_world, indices)
        return grid.to_world(indices.clip(0, np.array(grid.shape) - 1))


@lru_cache
def even_sequence(count: int, dimension: int) -> np.ndarray:
    """Points that fill the unit cube more evenly than random ones, and on no lattice."""
    steps = np.array([(5**0.5 - 1) / 2, 2**0.5, 3**0.5, 7**0.5])[:dimension]
    return (0.5 + np.outer(np.arange(count), steps)) % 1


@dataclass(frozen=True, eq=False)
class Level:
    """Both scans at one resolution, with the target's intensities scaled to 0..1."""

    probe: Volume
    target: Volume
    spacing_mm: float
    sample_values: torch.Tensor
    target_values: torch.Tensor
    masked_out: torch.Tensor | None


@dataclass(frozen=True, eq=False)
class Objective:
    """Mutual information as a function of the pose."""

    target: torch.Tensor
    points: torch.Tensor
    bins: torch.Tensor
    bin_count: int
    world_to_voxel: torch.Tensor
    spacing_mm: float

    def __call__(self, index_maps: torch.Tensor, derivatives: bool) -> Information:
        return mutual_information(
            self.target, self.points, self.bins, self.bin_count, index_maps.float(), derivatives
        )


class Matching:
    """The smaller scan is the probe, which gives the samples, and the other is the target.

    A pose is a 4x4 matrix from the probe's world to the target's.
    """

    def __init__(self, pair: Pair) -> None:
        self.fixed = Scan(pair.fixed, pair.fixed_mask)
        self.moving = Scan(pair.moving, pair.moving_mask)
        self.swapped = self.moving.size_mm < SWAP_RATIO * self.fixed.size_mm
        self.probe = self.moving if self.swapped else self.fixed
        self.target = self.fixed if self.swapped else self.moving
        self.dimension = dimension_of(pair.fixed.grid)
        self.device = pair.fixed.values.device

        # Steps are taken in the samples' own frame, where rotations and shifts weigh alike.
        samples_mm = self.probe.samples_mm
        self.center_mm = samples_mm.mean(axis=0)
        self.radius_mm = max(float(np.sqrt(samples_mm.var(axis=0).sum())), 1e-6)
        axes = np.linalg.qr(self.probe.volume.grid.axes[:, ::-1])[0]  # a slice's normal is last
        self.frame = affine_matrix(axes * self.radius_mm, self.center_mm)
        local = (samples_mm - self.center_mm) @ axes / self.radius_mm
        self.points = np.vstack([local.T, np.ones(len(local))])
        self.moments = self.points @ self.points.T / len(local)
        self._levels: dict[int, Level] = {}
        self._objectives: dict[Detail, Objective] = {}

    def pose_of(self, matrix: np.ndarray) -> np.ndarray:
        """The pose for a matrix from fixed to moving; slices are laid on one another."""
        return self.matrix_of(onto_plane(matrix, self.fixed.volume.grid, self.moving.volume.grid))

    def matrix_of(self, pose: np.ndarray) -> np.ndarray:
        return np.linalg.inv(pose) if self.swapped else pose

    def distances_mm(self, poses: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The root mean square distance between where `poses` and `other` put the samples."""
        differences = (poses - other) @ self.frame
        return np.sqrt(abs((differences @ self.moments * differences).sum(axis=(-2, -1))))

    def tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)

    def values_at(self, volume: Volume, points_mm: np.ndarray) -> torch.Tensor:
        indices = volume.grid.to_voxel(points_mm.reshape(-1, 3))
        return sample(volume.values, self.tensor(indices, torch.float32)).view(points_mm.shape[:-1])

    def level(self, voxels_across: int) -> Level:
        if voxels_across not in self._levels:
            self._levels[voxels_across] = self._level(self.probe.size_mm / voxels_across)
        return self._levels[voxels_across]

    def _level(self, spacing_mm: float) -> Level:
        scans = (self.probe, self.target)
        finest_mm = max(scan.volume.grid.spacing_mm[-self.dimension :].min() for scan in scans)
        spacing_mm = max(spacing_mm, finest_mm)
        probe, target = (_smooth(scan.volume, spacing_mm) for scan in scans)
        sample_values = self.values_at(probe, self.probe.samples_mm)
        target_samples = self.values_at(target, self.target.samples_mm[:1024])
        masked_out = None
        if self.target.mask is not None:
            share = at_spacing(self.target.mask, spacing_mm).values[0]
            masked_out = share < 0.1 * share.max()
        return Level(
            probe,
            target,
            spacing_mm,
            _scaled(sample_values, sample_values[:1024]),
            _scaled(target.values[0], target_samples),
            masked_out,
        )

    def objective(self, detail: Detail) -> Objective:
        if detail not in self._objectives:
            level = self.level(detail.voxels_across)
            top = detail.bin_count - 0.01
            target = level.target_values * top
            if level.masked_out is not None:
                target.masked_fill_(level.masked_out, MASKED_OUT)
            self._objectives[detail] = Objective(
                target,
                self.tensor(self.points[:, : detail.sample_count], torch.float32),
                (level.sample_values[: detail.sample_count] * top).long(),
                detail.bin_count,
                self.tensor(level.target.grid.world_to_voxel[:3]),
                level.spacing_mm,
            )
        return self._objectives[detail]


def _smooth(volume: Volume, spacing_mm: float) -> Volume:
    coarse = at_spacing(volume, spacing_mm)
    sigmas = np.minimum(0.5 * spacing_mm / coarse.grid.spacing_mm, 1.0)
    return Volume(blur(coarse.values, sigmas), coarse.grid)


def _scaled(values: torch.Tensor, typical: torch.Tensor) -> torch.Tensor:
    """`values` in 0..1, by the range of all but the extremes of `typical`."""
    ordered = typical.sort().values
    low, high = ordered[len(ordered) // 200], ordered[-len(ordered) // 100]
    return (values - low).div_((high - low).clamp(min=1e-4)).clamp_(0, 1)


_matchings: WeakKeyDictionary[Pair, Matching] = WeakKeyDictionary()


def matching_of(pair: Pair) -> Matching:
    """One for each pair, as long as the pair lives: the stages share its samples and levels."""
    if pair not in _matchings:
        _matchings[pair] = Matching(pair)
    return _matchings[pair]
