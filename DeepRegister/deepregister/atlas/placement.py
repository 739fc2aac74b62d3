"""Finds how each scan lies. A pose is a 4x4 matrix from the template's world to a scan's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..errors import InputError
from ..geometry.grid import Grid, affine_matrix
from ..geometry.volume import Pair, Volume
from ..rigid.stages import refine_affine, refine_rigid
from ..rigid.start import find_start, given_start

TEMPLATE_VOXELS = 20_000
SEARCH_GAIN = 0.03  # in the fit: the headers' orientation stands unless another is clearly better
USUAL_FIT_SHARE = 0.85  # of the cohort's median; a scan that fits so well needs no search
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])  # left and right


@dataclass(frozen=True, eq=False)
class Template:
    """A coarse picture of the anatomy, on the CPU."""

    volume: Volume
    mirror: bool
    usual_fit: float = np.inf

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
        return cls(mean, mirror, USUAL_FIT_SHARE * float(np.median(fits)))

    def pose_of(self, scan: Volume) -> np.ndarray:
        """With `mirror`, the pose of a scan from the other side has a negative determinant."""
        scan = scan.coarsened(self.volume.grid.finest_spacing_mm / 1.5)
        sides = [np.eye(4), MIRROR] if self.mirror else [np.eye(4)]
        fit, pose = max((self._found(scan, side, False) for side in sides), key=lambda x: x[0])
        if fit >= self.usual_fit:
            return pose
        best, searched = max((self._found(scan, side, True) for side in sides), key=lambda x: x[0])
        return searched if best > fit + SEARCH_GAIN else pose

    def _found(self, scan: Volume, side: np.ndarray, search: bool) -> tuple[float, np.ndarray]:
        shown = Volume(scan.values, Grid(scan.grid.shape, side @ scan.grid.voxel_to_world))
        pair = Pair(self.volume, shown)
        centred = affine_matrix(np.eye(3), shown.grid.center_mm - self.volume.grid.center_mm)
        start = find_start(pair) if search else given_start(centred)
        pose = side @ refine_affine(pair, refine_rigid(pair, start))
        return _fit(self.volume.values, *_seen(self.volume.grid, scan, pose)), pose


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
