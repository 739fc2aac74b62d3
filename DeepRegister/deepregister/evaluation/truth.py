"""The user's landmarks and labels: read, checked against their images, and paired."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..files.labels import LabelMap, LabelSource, Segment, as_labels
from ..files.landmarks import Landmarks, LandmarkSource, as_landmarks, check_inside
from ..files.paths import source_name
from ..geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class LandmarkPairs:
    names: tuple[str, ...]
    fixed_mm: np.ndarray
    moving_mm: np.ndarray
    paired_by: str  # name or order
    unplaced: int  # pairs left out, because one of their points has no position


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
) -> LandmarkPairs | None:
    """By name when both sides use the same names, otherwise by order."""
    if fixed is None or moving is None:
        _check_neither(fixed, moving, "landmarks")
        return None
    first = as_landmarks(fixed, fixed_grid, coordinates)
    second = as_landmarks(moving, moving_grid, coordinates)
    titles = source_name(fixed, "the fixed landmarks"), source_name(moving, "the moving landmarks")
    count = len(first.points_mm)
    if count != len(second.points_mm):
        raise InputError(
            f"unequal landmark counts: {count} in {titles[0]}, but "
            f"{len(second.points_mm)} in {titles[1]}"
        )
    check_inside(first, fixed_grid, titles[0], "the fixed image", not isinstance(fixed, Landmarks))
    check_inside(
        second, moving_grid, titles[1], "the moving image", not isinstance(moving, Landmarks)
    )
    order, paired_by = _order(list(map(_key, first.names)), list(map(_key, second.names)), count)
    kept = first.placed & second.placed[order]
    if not kept.any():
        raise InputError(f"no landmark is placed in both {titles[0]} and {titles[1]}")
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
        _check_placed(labels, grid, title)
        keys = [_key(item.name) if by_name else item.value for item in labels.segments]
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


def _check_neither(fixed: object, moving: object, kind: str) -> None:
    if fixed is not None or moving is not None:
        given, missing = ("moving", "fixed") if fixed is None else ("fixed", "moving")
        raise InputError(f"{given} {kind} are given, but no {missing} {kind} to compare them with")


def _key(name: str) -> str:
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


def _check_placed(labels: LabelMap, grid: Grid, title: str) -> None:
    if not any(layer.voxels.any() for layer in labels.layers):
        raise InputError(f"{title}: every voxel is 0")
    if labels.grid.matches(grid):
        return
    labelled = np.flatnonzero(np.any([layer.voxels for layer in labels.layers], axis=0))
    indices = np.unravel_index(labelled[:: len(labelled) // 10_000 + 1], labels.grid.shape)
    if not grid.contains(labels.grid.to_world(np.transpose(indices))).any():
        raise InputError(f"{title}: the labels lie outside their image; are the headers right?")
