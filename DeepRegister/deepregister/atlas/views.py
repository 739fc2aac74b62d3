"""What the networks are shown in one step: patches of single scans, and pairs of scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..geometry.grid import Grid, apply_matrix
from ..geometry.transform import Transform
from ..geometry.volume import Volume
from ..networks.preprocessing import Preprocessing, index_map, seen_on
from ..primitives import sample
from ..training.augmentation import random_contrast, random_pose
from .augmentation import bends, mapped, patch_map, restyled, voxels
from .cases import Case, Likeness
from .layout import Layout

AIMED_SHARE = 0.67  # of the patches; the rest lie anywhere
OVERHANG_VOXELS = 2
MISPLACEMENT = 0.05  # of the template's half size, so that no network trusts the alignment blindly
MAX_BLEND = 0.5  # of a scan's own intensities, into the labelled scan that is bent to its shape
POSE_STRENGTH = 1.5


@dataclass(frozen=True, eq=False)
class Patch:
    """A box of one scan, on the computing device."""

    image: torch.Tensor  # (1, *shape), standardised, and 0 outside the scan
    inside: torch.Tensor
    places: torch.Tensor
    labels: torch.Tensor | None  # (classes, N)
    outlined: torch.Tensor  # for each class, whether `labels` tell where it is


@dataclass(frozen=True, eq=False)
class PairView:
    """Two whole scans for the registration network, and the same box of both for the loss."""

    images: torch.Tensor  # (2, *shape)
    fixed: Patch
    moving: Patch
    to_images: np.ndarray  # from the patches' indices to those of `images`


@dataclass(frozen=True, eq=False)
class Viewer:
    cases: Sequence[Case]
    layout: Layout
    preprocessing: Preprocessing
    classes: int
    augment: bool
    device: torch.device

    @cached_property
    def labelled(self) -> list[Case]:
        return [case for case in self.cases if case.outlines]

    def patch(self, case: Case, random: np.random.Generator, likeness: Likeness | None) -> Patch:
        grid, shape = case.upright.grid, self.layout.patch
        chance = random if self.augment else None
        matrix = patch_map(grid, shape, self._center_voxels(case, random), chance)
        points = voxels(shape) + bends(grid, shape, chance) if chance else voxels(shape)
        points, to_world = mapped(matrix, points), grid.voxel_to_world @ matrix
        if likeness is None:
            return self._patch(case, Grid(shape, to_world), points, chance)
        atlas = likeness.atlas
        own = case.upright.standardized(sample(case.upright.volume.values, points))
        own = own * atlas.upright.deviation + atlas.upright.mean
        box = Grid(shape, case.matrix_to(atlas) @ to_world)
        points = likeness.map_voxels(points, grid)
        return self._patch(atlas, box, points, chance, (own, random.uniform(0, MAX_BLEND)))

    def plain_patch(self, case: Case, random: np.random.Generator) -> Patch:
        box = self._box(case, random)
        return self._on_box(case, box, np.eye(4), None)

    def pair(self, fixed: Case, moving: Case, random: np.random.Generator, close: bool) -> PairView:
        """`close` patches suit the segmentation network. Otherwise they span the fixed scan."""
        grid = fixed.overview.grid.resized(self.preprocessing.shape)
        poses = [np.eye(4), fixed.matrix_to(moving)]
        if self.augment:
            shared, own = (random_pose(grid, random, POSE_STRENGTH) for _ in range(2))
            poses = [shared, poses[1] @ shared @ own]
        images = []
        for scan, pose in zip((fixed.overview, moving.overview), poses, strict=True):
            values = random_contrast(scan.values, random) if self.augment else scan.values
            images.append(seen_on(grid, Volume(values, scan.grid), Transform.from_matrix(pose)))
        box = self._box(fixed, random) if close else grid
        chance = random if self.augment and close else None
        return PairView(
            torch.cat(images).to(self.device),
            self._on_box(fixed, box, poses[0], chance),
            self._on_box(moving, box, poses[1], chance),
            grid.world_to_voxel @ box.voxel_to_world,
        )

    def _box(self, case: Case, random: np.random.Generator) -> Grid:
        shape = np.array(self.layout.patch)
        return case.upright.grid.region(
            np.round(self._center_voxels(case, random) - (shape - 1) / 2), shape
        )

    def _on_box(
        self, case: Case, box: Grid, pose: np.ndarray, chance: np.random.Generator | None
    ) -> Patch:
        points = mapped(index_map(case.upright.volume, pose, box), voxels(box.shape))
        return self._patch(case, Grid(box.shape, pose @ box.voxel_to_world), points, chance)

    def _patch(
        self,
        case: Case,
        box: Grid,
        points: torch.Tensor,
        chance: np.random.Generator | None,
        blend: tuple[torch.Tensor, float] | None = None,
    ) -> Patch:
        scan = case.upright
        image = sample(scan.volume.values, points).view(1, *box.shape)
        if blend:
            image.lerp_(blend[0].view(image.shape), blend[1])
        places = self.layout.places(scan.pose, box.voxel_to_world)
        if chance:
            image = restyled(image, scan.grid, scan.mean, scan.deviation, chance)
            places[:, 3] += places.new_tensor(chance.normal(0, MISPLACEMENT, 3))
        else:
            image = scan.standardized(image)
        inside = within(points, scan.grid.shape).view(image.shape)
        labels = None
        if case.labels:
            labels = case.labels.at(points, self.classes).T.contiguous().to(self.device)
        everything = torch.ones(self.classes, dtype=torch.bool)
        outlined = case.outlines.outlined(self.classes) if case.outlines else everything
        image, inside, places = (each.to(self.device) for each in (image * inside, inside, places))
        return Patch(image, inside, places, labels, outlined)

    def _center_voxels(self, case: Case, random: np.random.Generator) -> np.ndarray:
        """Small structures are aimed at as often as large ones."""
        grid, shape = case.upright.grid, np.array(self.layout.patch)
        middle = (np.array(grid.shape) - 1) / 2
        reach = np.abs(grid.shape - shape) / 2
        reach += OVERHANG_VOXELS * (grid.spacing_mm < 2 * grid.finest_spacing_mm) * (shape > 1)
        center = middle + random.uniform(-1, 1, 3) * reach
        if (2 * reach > shape).any() and random.random() < AIMED_SHARE:
            guide = case if case.outlines else self.labelled[random.integers(len(self.labelled))]
            aim = grid.to_voxel(apply_matrix(case.upright.pose, random.choice(guide.landmarks)))
            aim = np.clip(
                aim + random.uniform(-0.3, 0.3, 3) * shape, middle - reach, middle + reach
            )
            center = np.where(2 * reach > shape / 2, aim, center)
        # Halfway between thick slices lies no real image.
        whole = np.round(center - (shape - 1) / 2) + (shape - 1) / 2
        return np.where(grid.spacing_mm > 2 * grid.finest_spacing_mm, whole, center)


def within(points: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    halves = points.new_tensor(shape) / 2
    near = (points.detach() - (halves - 0.5)).abs_() <= halves
    return near[:, 0] & near[:, 1] & near[:, 2]
