"""Reads a cohort into memory, as the networks see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from ..files.images import as_image
from ..files.labels import as_labels
from ..files.paths import source_name
from ..geometry.grid import Grid
from ..geometry.transform import DisplacementField, Transform
from ..geometry.volume import Volume
from ..networks.preprocessing import Preprocessing, index_map
from ..preparation import normalized
from ..primitives import sample
from .augmentation import mapped
from .data import Example
from .layout import Layout, Upright
from .placement import TEMPLATE_VOXELS, Template, check_kind, coarse
from .shares import Shares
from .structures import Outlines, Structures

SURVEYED_SCANS = 24
LANDMARKS_PER_CLASS = 64


@dataclass(eq=False)
class Case:
    upright: Upright
    overview: Volume  # for the registration network, in the scan's own axes
    outlines: Outlines | None = None
    guess: Shares | None = None  # of an unlabelled scan; it improves as training goes on
    likenesses: list["Likeness"] = field(default_factory=list)

    @property
    def labels(self) -> Shares | None:
        return self.outlines.shares if self.outlines else self.guess

    def matrix_to(self, other: "Case") -> np.ndarray:
        return other.upright.pose @ np.linalg.inv(self.upright.pose)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Points in the template's world, as many in each of the outlined structures."""
        assert self.outlines
        numbers, random = self.outlines.shares.first.numpy(), np.random.default_rng(0)
        places = np.flatnonzero(numbers)
        if not len(places):
            places = np.array([numbers.size // 2])
        own = numbers.ravel()[places]
        chances = 1 / np.bincount(own)[own]
        count = LANDMARKS_PER_CLASS * len(self.outlines.classes)
        chosen = random.choice(places, count, p=chances / chances.sum())
        to_template = np.linalg.inv(self.upright.pose) @ self.upright.grid.voxel_to_world
        indices = np.transpose(np.unravel_index(chosen, numbers.shape))
        return Grid(self.upright.grid.shape, to_template).to_world(indices)


@dataclass(frozen=True, eq=False)
class Likeness:
    """A labelled scan, registered to another: that one's shape, with labels that fit exactly."""

    atlas: Case
    transform: Transform  # a field, and then an affine

    def map_voxels(self, points: torch.Tensor, grid: Grid) -> torch.Tensor:
        """From the other scan's `grid` to the atlas's."""
        bent = self.transform.steps[0]
        assert isinstance(bent, DisplacementField)
        points = mapped(bent.grid.world_to_voxel @ grid.voxel_to_world, points)
        points += sample(bent.vectors_voxels, points).T
        return mapped(
            index_map(self.atlas.upright.volume, self.transform.matrix, bent.grid), points
        )


@dataclass(frozen=True)
class Survey:
    """What a sample of the scans tells of the whole cohort."""

    template: Template
    grids: list[Grid]
    poses: list[np.ndarray]
    labelled_share: float


@dataclass(frozen=True)
class CaseReader:
    """The labelled examples come first. `structures` grows with what they hold."""

    examples: Sequence[Example]
    structures: Structures
    announce: Callable[[str, float], None]

    def survey(self, mirror: bool) -> Survey:
        scans: list[Volume] = []
        grids, shares = [], []
        count = min(len(self.examples), SURVEYED_SCANS)
        for index in np.linspace(0, len(self.examples) - 1, count).round().astype(int):
            self.announce("measuring the scans", 0.0)
            scan = self.scan(index)
            grids.append(scan.grid)
            check_kind(scan.grid, grids[0], self._name(index))
            scans.append(coarse(scan, 4 * TEMPLATE_VOXELS))
            if outlines := self.outlines(index, scan.grid):
                shares.append(_box_share(outlines.shares.first))
        first, poses = Template(coarse(scans[0]), mirror), [np.eye(4)]
        for scan in scans[1:]:
            self.announce("aligning the scans", 0.0)
            poses.append(first.pose_of(scan))
        return Survey(Template.averaged(scans, poses, mirror), grids, poses, max(shares))

    def cases(self, layout: Layout, preprocessing: Preprocessing) -> list[Case]:
        cases, count = [], len(self.examples)
        for index in range(count):
            self.announce(f"reading scan {index + 1} of {count}", index / count)
            scan = self.scan(index)
            layout.check(scan.grid, self._name(index))
            upright = layout.upright(scan, layout.template.pose_of(scan))
            if outlines := self.outlines(index, scan.grid):
                shares = outlines.shares.on_grid(upright.grid, self.structures.classes)
                outlines = replace(outlines, shares=shares)
            cases.append(Case(upright, preprocessing.shrunk(scan), outlines))
        reconciled = self.reconciled([case.outlines for case in cases])
        for case, outlines in zip(cases, reconciled, strict=False):
            case.outlines = outlines
        return cases

    def reconciled(self, outlines: Sequence[Outlines | None]) -> list[Outlines]:
        """Those of the labelled scans, now that all the structures are known."""
        whole = [self.structures.with_absent(each) for each in outlines if each]
        self.structures.check_shared((self._name(i, 1), each) for i, each in enumerate(whole))
        return whole

    def scan(self, index: int) -> Volume:
        return normalized(as_image(self.examples[index][0]), name=self._name(index))

    def outlines(self, index: int, grid: Grid) -> Outlines | None:
        if (labels := self.examples[index][1]) is None:
            return None
        return self.structures.read(as_labels(labels), grid, self._name(index, 1))

    def _name(self, index: int, part: int = 0) -> str:
        otherwise = f"{('scan', 'segmentation')[part]} {index + 1}"
        return source_name(self.examples[index][part], otherwise)


def _box_share(numbers: torch.Tensor) -> float:
    inside = numbers.numpy() > 0
    spans = [np.ptp(np.flatnonzero(inside.any(others))) + 1 for others in ((1, 2), (0, 2), (0, 1))]
    return float(np.prod(spans) / inside.size)
