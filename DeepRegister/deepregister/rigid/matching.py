"""A pair as the linear stages see it: sparse samples of one scan against all of the other."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import ndimage

from ..geometry.grid import affine_matrix, apply_matrix
from ..geometry.image import Image
from ..geometry.volume import Pair, Volume
from ..primitives import blur, sample
from .foreground import Foreground, dimension_of, find_foreground, side_mm
from .information import Comparison
from .poses import onto_plane
from .pyramid import at_spacing, finest_spacing_mm, octave

SAMPLE_COUNT = 16384
SMOOTHED_ACROSS = {2: 100, 3: 48}  # by dimension: finer levels are too large to be worth a blur
CROPPED_SHARE = 0.35  # an object that covers this much of the image's border is a crop
SWAP_RATIO = 0.98  # the moving scan gives the samples when its size is below this share
MASKED_OUT = -1e6  # so low that whatever is interpolated from it is negative


class Detail(NamedTuple):
    """How closely the scans are compared."""

    voxels_across: int  # the resolution, as so many voxels across the probe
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
    def region(self) -> Image:
        """The voxels that are worth comparing, on a coarse grid."""
        if self.mask is not None:  # which may be too small for the foreground's grid
            size_mm = side_mm(self.mask.grid, int(self.mask.values.sum()))
            coarse = octave(self.mask, size_mm / 32)
            share = coarse.values[0]
            return Image((share >= share.max() / 2).cpu().numpy(), coarse.grid)
        inside, grid = self.foreground.inside, self.foreground.grid
        axes = range(3 - dimension_of(grid), 3)
        if np.mean([inside.take([0, -1], axis).mean() for axis in axes]) > CROPPED_SHARE:
            return Image(np.ones_like(inside), grid)  # what is dark in a crop is anatomy too
        return Image(ndimage.maximum_filter(inside, 9 if grid.is_flat else 3), grid)

    @cached_property
    def size_mm(self) -> float:
        return side_mm(self.region.grid, int(np.count_nonzero(self.region.voxels)))

    @cached_property
    def samples_mm(self) -> np.ndarray:
        """Points in the region. However many are taken from the front, they cover it evenly."""
        voxels = np.argwhere(self.region.voxels)
        spread = even_sequence(SAMPLE_COUNT, 4)
        indices = voxels[(spread[:, 0] * len(voxels)).astype(int)] + spread[:, 1:] - 0.5
        grid = self.volume.grid
        indices = apply_matrix(grid.world_to_voxel @ self.region.grid.voxel_to_world, indices)
        return grid.to_world(indices.clip(0, np.array(grid.shape) - 1))


@lru_cache
def even_sequence(count: int, dimension: int) -> np.ndarray:
    """Points that fill the unit cube more evenly than random ones, and on no lattice."""
    steps = np.array([(5**0.5 - 1) / 2, 2**0.5, 3**0.5, 7**0.5])[:dimension]
    return (0.5 + np.outer(np.arange(count), steps)) % 1


class Level(NamedTuple):
    """Both scans at one resolution."""

    probe: Volume
    target: Volume
    spacing_mm: float


class Matching:
    """One scan is the probe, which gives the samples, and the other is the target.

    A pose is a 4x4 matrix from the probe's world to the target's.
    """

    def __init__(self, fixed: Scan, moving: Scan, swapped: bool) -> None:
        self.fixed, self.moving, self.swapped = fixed, moving, swapped
        self.probe, self.target = (moving, fixed) if swapped else (fixed, moving)
        self.dimension = dimension_of(fixed.volume.grid)
        self.size_ratio = self.target.size_mm / self.probe.size_mm
        self.device = fixed.volume.values.device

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
        self._comparisons: dict[Detail, Comparison] = {}

    def reversed(self) -> "Matching":
        return Matching(self.fixed, self.moving, not self.swapped)

    @cached_property
    def headers(self) -> np.ndarray:
        """The pose that the images came in."""
        return self.pose_of(np.eye(4))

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
        return sample(volume.values, self.tensor(volume.grid.to_voxel(points_mm), torch.float32))[0]

    def level(self, voxels_across: int) -> Level:
        if voxels_across not in self._levels:
            volumes = (self.probe.volume, self.target.volume)
            finest_mm = max(finest_spacing_mm(volume.grid) for volume in volumes)
            spacing_mm = max(self.probe.size_mm / voxels_across, finest_mm)
            if voxels_across > SMOOTHED_ACROSS[self.dimension]:
                probe, target = (octave(volume, 1.4 * spacing_mm) for volume in volumes)
            else:
                probe, target = (_smoothed(volume, spacing_mm) for volume in volumes)
            self._levels[voxels_across] = Level(probe, target, spacing_mm)
        return self._levels[voxels_across]

    def comparison(self, detail: Detail) -> Comparison:
        if detail not in self._comparisons:
            level, count = self.level(detail.voxels_across), detail.bin_count
            values = self.values_at(level.probe, self.probe.samples_mm[: detail.sample_count])
            low, scale = _window(values[:1024], count)
            target = level.target.values[0]
            if self.target.mask is not None:
                share = self.target.mask.resized(level.target.grid.shape).values[0]
                target = target.masked_fill(share < 0.1 * share.max(), MASKED_OUT)
            # What a small probe shows may be a narrow part of the target's intensities.
            target_count = max(count, min(round(count * self.size_ratio), 32))
            self._comparisons[detail] = Comparison(
                self.tensor(self.points[:, : detail.sample_count], torch.float32),
                ((values - low) * scale).long().clamp(0, count - 1),
                target,
                _window(self.values_at(level.target, self.target.samples_mm[:1024]), target_count),
                count,
                target_count,
            )
        return self._comparisons[detail]


def _smoothed(volume: Volume, spacing_mm: float) -> Volume:
    coarse = at_spacing(volume, spacing_mm)
    sigmas = np.minimum(0.5 * spacing_mm / coarse.grid.spacing_mm, 1.0)
    return Volume(blur(coarse.values, sigmas), coarse.grid)


def _window(values: torch.Tensor, bin_count: int) -> torch.Tensor:
    """The offset and the scale that spread all but the extremes of `values` over the bins."""
    ordered = values.sort().values
    low, high = ordered[len(ordered) // 200], ordered[-len(ordered) // 100]
    return torch.stack([low, bin_count / (high - low).clamp(min=1e-4)])


_matchings: WeakKeyDictionary[Pair, Matching] = WeakKeyDictionary()


def matching_of(pair: Pair) -> Matching:
    """With the smaller object as the probe: the other is then likely to hold all of it.

    It is kept as long as the pair lives, as the stages share its samples and levels.
    """
    if pair not in _matchings:
        fixed, moving = Scan(pair.fixed, pair.fixed_mask), Scan(pair.moving, pair.moving_mask)
        _matchings[pair] = Matching(fixed, moving, moving.size_mm < SWAP_RATIO * fixed.size_mm)
    return _matchings[pair]
