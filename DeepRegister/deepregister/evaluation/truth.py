"""The user's landmarks and labels: read, checked against their images, and paired."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..errors import InputError
from ..files.labels import LabelMap, LabelSource, Segment, as_labels
from ..files.landmarks import Landmarks, LandmarkSource, as_landmarks, check_inside
from ..files.paths import source_name
from ..geometry.grid import Grid

MOST_LISTED_NAMES = 30


@dataclass(frozen=True, eq=False)
class LandmarkPairs:
    names: tuple[str, ...]
    fixed_mm: np.ndarray
    moving_mm: np.ndarray
    paired_by: str  # name or order
    unplaced: int  # pairs left out, because one of their points has no position
    steered: int = 0  # pairs left out, because a guide lies on them

    def apart_from(self, guides_mm: np.ndarray, grid: Grid) -> "LandmarkPairs | None":
        """Without the pairs whose fixed point is within a voxel of a guide; None if all are."""
        kept = np.ones(len(self.names), bool)
        places = grid.to_voxel(self.fixed_mm)
        for guide in grid.to_voxel(guides_mm):
            kept &= np.abs(places - guide).max(axis=1) > 1
        if not kept.any():
            return None
        return replace(
            self,
            names=tuple(compress(self.names, kept)),
            fixed_mm=self.fixed_mm[kept],
            moving_mm=self.moving_mm[kept],
            steered=self.steered + int((~kept).sum()),
        )


@dataclass(frozen=True, eq=False)
class LabelPairs:
    fixed: LabelMap
    moving: LabelMap
    segments: tuple[tuple[Segment, Segment], ...]
    unpaired: tuple[str, ...]  # labels that only one side has


def pair_landmarks(
    fixed: LandmarkSource | None,
    moving: LandmarkSource | None,
    fixed_grid: Grid,
    moving_grid: Grid,
    coordinates: str | None = None,
    kind: str = "landmark",
) -> LandmarkPairs | None:
    """By name when both sides use the same names, otherwise by order. `kind` is for messages."""
    if fixed is None or moving is None:
        _check_neither(fixed, moving, f"{kind}s")
        return None
    first = as_landmarks(fixed, fixed_grid, coordinates)
    second = as_landmarks(moving, moving_grid, coordinates)
    titles = source_name(fixed, f"the fixed {kind}s"), source_name(moving, f"the moving {kind}s")
    count = len(first.points_mm)
    if count != len(second.points_mm):
        raise InputError(
            f"unequal {kind} counts: {count} in {titles[0]}, but "
            f"{len(second.points_mm)} in {titles[1]}"
        )
    check_inside(first, fixed_grid, titles[0], "the fixed image", not isinstance(fixed, Landmarks))
    check_inside(
        second, moving_grid, titles[1], "the moving image", not isinstance(moving, Landmarks)
    )
    order, paired_by = _order(
        list(map(name_key, first.names)), list(map(name_key, second.names)), count
    )
    kept = first.placed & second.placed[order]
    if not kept.any():
        raise InputError(f"no {kind} is placed in both {titles[0]} and {titles[1]}")
    names = first.names or second.names or [""] * count
    return LandmarkPairs(
        tuple(names[index] or str(index + 1) for index in np.flatnonzero(kept)),
        first.points_mm[kept],
        second.points_mm[order][kept],
        paired_by,
        unplaced=int((~kept).sum()),
    )


def pair_labels(
    fixed: LabelSource | None, moving: LabelSource | None, fixed_grid: Grid, moving_grid: Grid
) -> LabelPairs | None:
    """By name when both sides name their segments, otherwise by value."""
    if fixed is None or moving is None:
        _check_neither(fixed, moving, "labels")
        return None
    maps = as_labels(fixed), as_labels(moving)
    titles = source_name(fixed, "the fixed labels"), source_name(moving, "the moving labels")
    by_name = all(segment.name for labels in maps for segment in labels.segments)
    keyed = []
    for labels, title, grid in zip(maps, titles, (fixed_grid, moving_grid), strict=True):
        check_placed(labels, grid, title)
        keys = [name_key(item.name) if by_name else item.value for item in labels.segments]
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise InputError(
                f"{title}: several segments are called {repeated[0]!r}; give them distinct names"
                if by_name
                else f"{title}: segments overlap, so the other side needs named segments too"
            )
        keyed.append(dict(zip(keys, labels.segments, strict=True)))
    first, second = keyed
    if not first.keys() & second.keys():
        raise InputError(
            f"{titles[0]} and {titles[1]} have no "
            f"{'segment name' if by_name else 'label value'} in common"
        )
    alone = [item for key, item in (first | second).items() if not (key in first and key in second)]
    return LabelPairs(
        *maps,
        tuple((segment, second[key]) for key, segment in first.items() if key in second),
        tuple(segment.name or str(segment.value) for segment in alone),
    )


def read_truth_labels(
    fixed: LabelSource | None, moving: LabelSource | None, fixed_grid: Grid, moving_grid: Grid
) -> tuple[LabelPairs | None, LabelMap | None]:
    """The pairs to compare, and the fixed structures, which have a Jacobian even alone."""
    if fixed is not None and moving is None:
        return None, placed_labels(fixed, fixed_grid, "the fixed labels")
    pairs = pair_labels(fixed, moving, fixed_grid, moving_grid)
    return pairs, None if pairs is None else pairs.fixed


def placed_labels(
    source: LabelSource, grid: Grid, title: str, chosen: Sequence[str] = ()
) -> LabelMap:
    """Labels that lie on `grid`'s image: all, or those whose names or values are `chosen`."""
    labels, title = as_labels(source), source_name(source, title)
    if chosen:
        names = {item: item.name or str(item.value) for item in labels.segments}
        known, wanted = set(map(name_key, names.values())), set(map(name_key, chosen))
        if unknown := [name for name in chosen if name_key(name) not in known]:
            listed = ", ".join(list(names.values())[:MOST_LISTED_NAMES])
            raise InputError(f"{title} has no structure {unknown[0]!r}; it has {listed}")
        labels = _only(labels, [item for item, name in names.items() if name_key(name) in wanted])
    check_placed(labels, grid, title)
    return labels


def _only(labels: LabelMap, segments: list[Segment]) -> LabelMap:
    used, layers = sorted({item.layer for item in segments}), []
    for number in used:
        layer, values = labels.layers[number], [s.value for s in segments if s.layer == number]
        layers.append(replace(layer, voxels=layer.voxels * np.isin(layer.voxels, values)))
    renumbered = (replace(item, layer=used.index(item.layer)) for item in segments)
    return LabelMap(tuple(layers), tuple(renumbered))


def _check_neither(fixed: object, moving: object, kind: str) -> None:
    if fixed is not None or moving is not None:
        given, missing = ("moving", "fixed") if fixed is None else ("fixed", "moving")
        raise InputError(f"{given} {kind} are given, but no {missing} {kind} to compare them with")


def name_key(name: str) -> str:
    """Names that look alike are alike, whatever their case, spaces and encoding of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _order(fixed: list[str], moving: list[str], count: int) -> tuple[list[int], str]:
    """For each fixed point, the index of its moving point."""
    index_of = {name: index for index, name in enumerate(moving) if name}
    if len(index_of) == count and index_of.keys() == set(fixed):
        return [index_of[name] for name in fixed], "name"
    for index, name in enumerate(fixed):
        if name in index_of and moving[index] != name:
            raise InputError(
                f"landmark {name!r} is number {index + 1} of the fixed points but number "
                f"{index_of[name] + 1} of the moving ones, and the names differ otherwise; "
                "give both sides the same names"
            )
    return list(range(count)), "order"


def check_placed(labels: LabelMap, grid: Grid, title: str) -> None:
    if not any(layer.voxels.any() for layer in labels.layers):
        raise InputError(f"{title}: every voxel is 0")
    if labels.grid.matches(grid):
        return
    labelled = np.flatnonzero(np.any([layer.voxels for layer in labels.layers], axis=0))
    indices = np.unravel_index(labelled[:: len(labelled) // 10_000 + 1], labels.grid.shape)
    if not grid.contains(labels.grid.to_world(np.transpose(indices))).any():
        raise InputError(f"{title}: the labels lie outside their image; are the headers right?")
