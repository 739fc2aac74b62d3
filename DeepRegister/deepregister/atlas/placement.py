"""Finds how each scan lies. A pose is a 4x4 matrix from the template's world to a scan's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..errors import InputError
from ..geometry.grid import Grid, affine_matrix, apply_matrix
from ..geometry.volume import Pair, Volume
from ..rigid.ascent import climb
from ..rigid.matching import matching_of
from ..rigid.stages import COARSE, MEDIUM, refine_affine, refine_rigid
from ..rigid.start import find_start, given_start

TEMPLATE_VOXELS = 20_000
SEARCH_GAIN = 0.03  # in the fit: the headers' orientation stands unless another is clearly better
USUAL_FIT_SHARE = 0.85  # of the cohort's median; a scan that fits so well needs no search
LEAST_FIT = 0.3  # or half of the usual one; other anatomy reaches about 0.2
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])  # left and right


class Placement(NamedTuple):
    fit: float
    pose: np.ndarray


@dataclass(frozen=True, eq=False)
class Template:
    """A coarse picture of the anatomy, on the CPU."""

    volume: Volume
    mirror: bool
    usual_fit: float = np.inf
    reach: Grid | None = None  # what the scans showed, if that is more than the picture does

    @classmethod
    def averaged(
        cls, scans: Sequence[Volume], poses: Sequence[np.ndarray], mirror: bool
    ) -> "Template":
        """The mean of the scans, in the first one's field of view."""
        grid = coarse(scans[0]).grid
        seen = [_seen(grid, scan, pose) for scan, pose in zip(scans, poses, strict=True)]
        values, weights = (torch.stack(each) for each in zip(*seen, strict=True))
        mean = Volume((values * weights).sum(0) / weights.sum(0).clamp(min=1e-3), grid)
        fits = [_fit(mean.values, *each) for each in seen]
        reach = _reach(grid, [scan.grid for scan in scans], poses)
        return cls(mean, mirror, USUAL_FIT_SHARE * float(np.median(fits)), reach)

    def pose_of(self, scan: Volume) -> np.ndarray:
        return self.place(scan).pose

    def place(self, scan: Volume, roughly: bool = False) -> Placement:
        """With `mirror`, the pose of a scan from the other side has a negative determinant.

        `roughly` is enough for the segmentation network, but not to tell the sides apart.
        """
        scan = scan.coarsened(self.volume.grid.finest_spacing_mm / 1.5)
        if roughly and not self.mirror and (rough := self._rough(scan)).fit >= self.usual_fit:
            return rough
        given = self._best_side(scan, search=False)
        if given.fit >= self.usual_fit:
            return given
        searched = self._best_side(scan, search=True)
        return searched if searched.fit > given.fit + SEARCH_GAIN else given

    def resembles(self, placement: Placement) -> bool:
        return placement.fit >= min(LEAST_FIT, self.usual_fit / 2)

    def known_part(self, scan: Volume, pose: np.ndarray) -> Volume:
        """The part that the template's scans showed too, unless that is most of the scan."""
        corners_mm = apply_matrix(pose, (self.reach or self.volume.grid).corners_mm)
        first, end = _box_around(scan.grid, corners_mm).clip(0, scan.grid.shape)
        is_sliver = (end - first < np.minimum(scan.grid.shape, 2)).any()
        if is_sliver or np.prod(end - first) > 2 / 3 * scan.grid.voxel_count:
            return scan
        values = scan.values[(slice(None), *map(slice, first, end))]
        return Volume(values.contiguous(), scan.grid.region(first, end - first))

    def _best_side(self, scan: Volume, search: bool) -> Placement:
        found = []
        for side in [np.eye(4), MIRROR] if self.mirror else [np.eye(4)]:
            shown = Volume(scan.values, Grid(scan.grid.shape, side @ scan.grid.voxel_to_world))
            pair = Pair(self.volume, shown)
            start = find_start(pair) if search else given_start(_centred(pair))
            found.append(self._rated(scan, side @ refine_affine(pair, refine_rigid(pair, start))))
        return max(found, key=lambda each: each.fit)

    def _rough(self, scan: Volume) -> Placement:
        """The linear stages' coarse levels alone, in a quarter of their time."""
        pair = Pair(self.volume, scan)
        matching = matching_of(pair)
        poses = climb(matching, COARSE, matching.pose_of(_centred(pair))[None], 8)
        poses = climb(matching, MEDIUM, poses, 6)
        poses = climb(matching, MEDIUM, poses, 5, affine=True)
        return self._rated(scan, matching.matrix_of(poses[0]))

    def _rated(self, scan: Volume, pose: np.ndarray) -> Placement:
        return Placement(_fit(self.volume.values, *_seen(self.volume.grid, scan, pose)), pose)


def check_kind(grid: Grid, others: Grid, name: str) -> None:
    if grid.is_flat != others.is_flat:
        own, other = ("a single slice", "volumes") if grid.is_flat else ("a volume", "slices")
        raise InputError(f"{name} is {own}, but the labelled scans are {other}")


def coarse(scan: Volume, voxels: int = TEMPLATE_VOXELS) -> Volume:
    return scan.resized(scan.grid.coarsened(spacing_for(scan.grid, voxels), 4).shape)


def spacing_for(grid: Grid, voxels: float) -> float:
    """The finest spacing at which `grid.coarsened` has at most so many voxels."""
    spacing_mm = grid.finest_spacing_mm
    while grid.coarsened(spacing_mm).voxel_count > max(voxels, 8):
        spacing_mm *= 1.02
    return spacing_mm


def _centred(pair: Pair) -> np.ndarray:
    return affine_matrix(np.eye(3), pair.moving.grid.center_mm - pair.fixed.grid.center_mm)


def _reach(template: Grid, grids: Sequence[Grid], poses: Sequence[np.ndarray]) -> Grid:
    """Scans of one size need no box around them all, which a few turned ones would blow up."""
    ratio = max(grid.extent_mm.prod() for grid in grids) / template.extent_mm.prod()
    if ratio < 2:
        growth = ratio ** (1 / (2 if template.is_flat else 3)) - 1
        return template.padded(np.round(np.array(template.shape) * growth / 2).astype(int))
    corners_mm = [
        apply_matrix(np.linalg.inv(pose), grid.corners_mm)
        for grid, pose in zip(grids, poses, strict=True)
    ]
    first, end = _box_around(template, np.concatenate(corners_mm))
    return template.region(first, end - first)


def _box_around(grid: Grid, points_mm: np.ndarray) -> np.ndarray:
    """The first voxel, and the one after the last. A slice stays that slice."""
    points = grid.to_voxel(points_mm) + 0.5
    box = np.round([points.min(0), points.max(0)]).astype(int)
    return np.where(np.array(grid.shape) > 1, box, [[0], [1]])


def _seen(grid: Grid, scan: Volume, pose: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """The scan on the template's grid, and where it has voxels there."""
    scan = scan.coarsened(grid.finest_spacing_mm)
    inside = Volume(torch.ones(1, 1, 1, 1), scan.grid.resized((1, 1, 1)))
    return scan.on_grid(grid, pose).values, inside.on_grid(grid, pose, fill=0.0).values


def _fit(template: torch.Tensor, values: torch.Tensor, weight: torch.Tensor) -> float:
    """The correlation where the two overlap, discounted where they hardly do."""
    total = weight.sum().clamp(min=1)
    a, b = ((each - (each * weight).sum() / total) * weight for each in (template, values))
    correlation = torch.cosine_similarity(a.flatten(), b.flatten(), dim=0)
    return float(correlation * (2 * weight.mean()).clamp(max=1))
