"""Searches all poses, in rounds that grow wider until one pose stands out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .ascent import climb, scores
from .fcm import FcmResult
from .finalists import Finalists
from .matching import SAMPLE_COUNT, Detail, Matching
from .poses import axis_swaps, poses_through, spread_rotations, turns_about

ROUGH = Detail(voxels_across=14, sample_count=256, bin_count=6)
COARSE = Detail(voxels_across=14, sample_count=768, bin_count=8)
MEDIUM = Detail(voxels_across=32, sample_count=1024, bin_count=12)


class Round(NamedTuple):
    """Poses to try, and how many of them go on to each finer level."""

    matching: Matching
    poses: np.ndarray
    rough: int
    coarse: int
    medium: int


def best_pose(matching: Matching, fcm: FcmResult) -> np.ndarray:
    finalists = Finalists(matching)
    # These skip the heats: nothing is lost that a plain registration would have found.
    seeded = np.array([matching.headers, _centered(matching, matching.headers[None, :3, :3])[0]])
    for heat in _rounds(matching, fcm):
        poses, seeded = _winners(heat, seeded), seeded[:0]
        finalists.add(poses if heat.matching is matching else np.linalg.inv(poses))
        if finalists.one_stands_out():
            break
    return finalists.winner()


def _rounds(matching: Matching, fcm: FcmResult) -> Iterator[Round]:
    probe, target = (fcm.moving, fcm.fixed) if matching.swapped else (fcm.fixed, fcm.moving)
    # An axis has no sign, and a round object has no order of axes.
    swaps = turns_about(np.eye(3)[2], 24) if matching.dimension == 2 else axis_swaps()
    by_axes = _centered(matching, target.axes @ swaps @ probe.axes.T)
    yield Round(matching, np.concatenate([by_axes, _shifted(matching, 512, 8)]), 32, 12, 3)
    yield _wide_round(matching)
    if matching.size_ratio > 2:  # a small part, which could be anywhere
        count = min(int((8 * matching.size_ratio) ** matching.dimension), SAMPLE_COUNT)
        yield Round(matching, _shifted(matching, count, 1024), 1024, 192, 32)
    elif matching.size_ratio < 1.3:
        yield _wide_round(matching.reversed())  # it may be the target that was cut short
    if matching.dimension == 3:
        yield Round(matching, _scattered(matching, _all_turns(matching, 4096), 32768), 768, 96, 12)


def _wide_round(matching: Matching) -> Round:
    if matching.dimension == 2:
        return Round(matching, _scattered(matching, _all_turns(matching, 72), 4096), 128, 32, 6)
    poses = [_centered(matching, _all_turns(matching, 300)), _shifted(matching, 4096, 32)]
    return Round(matching, np.concatenate(poses), 332, 48, 8)


def _winners(heat: Round, seeded: np.ndarray) -> np.ndarray:
    """Successive halving: ever fewer poses get ever closer attention."""
    matching = heat.matching
    poses = _leaders(matching, ROUGH, heat.poses, heat.rough, distinct=False)
    poses = _leaders(matching, COARSE, climb(matching, ROUGH, poses, 7), heat.coarse)
    poses = climb(matching, COARSE, np.concatenate([seeded, poses]), 7)
    leaders = _leaders(matching, MEDIUM, poses[len(seeded) :], heat.medium)
    return climb(matching, MEDIUM, np.concatenate([poses[: len(seeded)], leaders]), 7)


def _all_turns(matching: Matching, count: int) -> np.ndarray:
    if matching.dimension == 3:
        return spread_rotations(count)
    normal = matching.frame[:3, 2] / matching.radius_mm
    return matching.headers[:3, :3] @ turns_about(normal, count)


def _shifted(matching: Matching, count: int, kept: int) -> np.ndarray:
    """The best places for the probe as the headers turn it: origins often mean nothing."""
    poses = _scattered(matching, matching.headers[:3, :3], count)
    return _leaders(matching, ROUGH, poses, kept, distinct=False)


def _centered(matching: Matching, rotations: np.ndarray) -> np.ndarray:
    """The poses with these rotations that bring the centroids together."""
    probe, target = matching.probe.foreground, matching.target.foreground
    return poses_through(rotations, probe.centroid_mm, target.centroid_mm)


def _scattered(matching: Matching, rotations: np.ndarray, count: int) -> np.ndarray:
    """Poses that put the probe anywhere in the target, taking the rotations in turn."""
    # An odd number of places, so that a rotation does not meet the same ones again.
    places_mm = np.resize(matching.target.samples_mm[:-1], (count, 3))
    return poses_through(np.resize(rotations, (count, 3, 3)), matching.center_mm, places_mm)


def _leaders(
    matching: Matching, detail: Detail, poses: np.ndarray, count: int, distinct: bool = True
) -> np.ndarray:
    """The best `count` poses; if `distinct`, without those that have met a better one."""
    if len(poses) <= count and not distinct:
        return poses
    poses = poses[np.argsort(-scores(matching, detail, poses), kind="stable")]
    if distinct:
        poses = poses[: 3 * count]
        met = matching.distances_mm(poses[:, None], poses) < matching.radius_mm / 8
        poses = poses[~np.tril(met, -1).any(axis=1)]
    return poses[:count]
