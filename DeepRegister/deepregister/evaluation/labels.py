"""How well labels agree on the fixed image's grid: Dice and surface distances."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ..files.images import rectangular
from ..files.labels import Segment
from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform
from .surfaces import Surfaces, surface_distances
from .truth import LabelPairs


@dataclass(frozen=True)
class Agreement:
    """Distances are None where a label has no voxel in the fixed image's field of view."""

    dice: float
    mean_surface_mm: float | None
    hausdorff95_mm: float | None


@dataclass(frozen=True)
class LabelScore:
    name: str
    value: int
    color: tuple[float, ...]
    before: Agreement
    after: Agreement


@dataclass(frozen=True)
class LabelScores:
    """`before` and `after` are means over the labels."""

    before: Agreement
    after: Agreement
    unpaired: tuple[str, ...]
    labels: list[LabelScore]


def label_scores(pairs: LabelPairs, transform: Transform, fixed_grid: Grid) -> LabelScores:
    grid = rectangular(fixed_grid)
    by_layers = defaultdict(list)
    for fixed, moving in pairs.segments:
        by_layers[fixed.layer, moving.layer].append((fixed, moving))
    scores = []
    for (fixed_layer, moving_layer), segments in by_layers.items():
        fixed_codes = coded(pairs.fixed.layers[fixed_layer], [fixed for fixed, _ in segments])
        moving_codes = coded(pairs.moving.layers[moving_layer], [moving for _, moving in segments])
        reference = _Reference(_carried(fixed_codes, Transform(), grid), len(segments), grid)
        before = reference.compare(_carried(moving_codes, Transform(), grid))
        after = reference.compare(_carried(moving_codes, transform, grid))
        for (fixed, moving), old, new in zip(segments, before, after, strict=True):
            name = fixed.name or moving.name or str(fixed.value)
            scores.append(LabelScore(name, fixed.value, fixed.color or moving.color, old, new))
    means = _mean([score.before for score in scores]), _mean([score.after for score in scores])
    return LabelScores(*means, pairs.unpaired, scores)


class _Reference:
    """The fixed labels, numbered from 1 to `count`."""

    def __init__(self, codes: np.ndarray, count: int, grid: Grid) -> None:
        self.codes, self.count, self.grid = codes, count, grid
        self.labelled = codes > 0
        self.volumes = self._volumes(codes[self.labelled])
        self.surfaces = Surfaces.of(codes, count)

    def compare(self, codes: np.ndarray) -> list[Agreement]:
        shared = self._volumes(codes[self.labelled & (codes == self.codes)])
        dice = 2 * shared / np.maximum(self.volumes + self._volumes(codes[codes > 0]), 1)
        distances = surface_distances(
            self.surfaces, Surfaces.of(codes, self.count), self.grid.spacing_mm
        )
        return [
            _agreement(float(share), *both) for share, both in zip(dice, distances, strict=True)
        ]

    def _volumes(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=self.count + 1)[1:]


def _agreement(dice: float, there_mm: np.ndarray, back_mm: np.ndarray) -> Agreement:
    if not (len(there_mm) and len(back_mm)):
        return Agreement(dice, None, None)
    mean_mm = np.concatenate([there_mm, back_mm]).mean()
    return Agreement(
        dice, float(mean_mm), float(max(np.percentile(there_mm, 95), np.percentile(back_mm, 95)))
    )


def coded(layer: Image, segments: list[Segment]) -> Image:
    """The segments' voxels numbered from 1, in their order; all others 0."""
    values = np.array([segment.value for segment in segments])
    order = np.argsort(values)
    labelled = layer.voxels != 0
    found = layer.voxels[labelled]
    nearest = order.take(np.searchsorted(values[order], found), mode="clip")
    codes = np.zeros(layer.grid.shape, np.uint16)
    codes[labelled] = np.where(values[nearest] == found, nearest + 1, 0)
    return replace(layer, voxels=codes)


def _carried(codes: Image, transform: Transform, grid: Grid) -> np.ndarray:
    if not transform.steps and codes.grid.matches(grid):
        return codes.voxels
    return resample(codes, transform, grid, "nearest").voxels


def _mean(agreements: list[Agreement]) -> Agreement:
    def mean_of(values: list[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else None

    return Agreement(
        float(np.mean([agreement.dice for agreement in agreements])),
        mean_of([agreement.mean_surface_mm for agreement in agreements]),
        mean_of([agreement.hausdorff95_mm for agreement in agreements]),
    )
