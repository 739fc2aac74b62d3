"""Searches all poses, in rounds that grow wider until one pose stands out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .agreement import agreement_of_poses, match_score
from .ascent import climb, scores
from .fcm import FcmResult
from .matching import SAMPLE_COUNT, Detail, Matching
from .poses import axis_swaps, poses_through, spread_rotations, turns_about

ROUGH = Detail(voxels_across=14, sample_count=256, bin_count=6)
COARSE = Detail(voxels_across=14, sample_count=768, bin_count=8)
MEDIUM = Detail(voxels_across=32, sample_count=1024, bin_count=12)

CLEAR_SCORE_UPRIGHT = 0.15  # for a pose that is turned about as the headers say
CLEAR_SCORE_TURNED = 0.25
CLEAR_LEAD = {2: 1.2, 3: 1.5}  # over the best other pose, by dimension: outlines alone fit in 2D
UNBEATABLE_EVIDENCE = 0.85
HEADERS_TRUST = 0.15


class Round(NamedTuple):
    """Poses to try, and how many of them go on to each finer level."""

    matching: Matching
    poses: np.ndarray
    rough: int
    coarse: int
    medium: int


def best_pose(matching: Matching, fcm: FcmResult) -> np.ndarray:
    headers = matching.pose_of(np.eye(4))
    # These skip the heats: nothing is lost that a plain registration would have found.
    seeded = np.array([headers, _centered(matching, headers[None, :3, :3])[0]])
    finalists, evidence = np.empty((0, 4, 4)), np.empty(0)
    for heat in _rounds(matching, fcm):
        poses = _winners(heat, seeded)
        if heat.matching is not matching:
            poses = np.linalg.inv(poses)
        if len(seeded):
            poses, seeded = np.concatenate([headers[None], poses]), seeded[:0]
        finalists = np.concatenate([finalists, poses])
        evidence = np.concatenate([evidence, _evidence(matching, poses, headers)])
        if _is_clear(matching, finalists, evidence, headers):
            break
    return finalists[_nearest_among_equals(matching, finalists, evidence, headers)]


def _rounds(matching: Matching, fcm: FcmResult) -> Iterator[Round]:
    probe, target = (fcm.moving, fcm.fixed) if matching.swapped else (fcm.fixed, fcm.moving)
    # An axis has no sign, and a round object has no order of axes.
    swaps = turns_about(np.eye(3)[2], 24) if matching.dimension == 2 else axis_swaps()
    by_axes = _centered(matching, target.axes @ swaps @ probe.axes.T)
    yield Round(matching, np.concatenate([by_axes, _shifted(matching, 512, 8)]), 32, 12, 3)
    yield _wide_round(matching)
    if matching.size_ratio > 2:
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
    return matching.pose_of(np.eye(4))[:3, :3] @ turns_about(normal, count)


def _shifted(matching: Matching, count: int, kept: int) -> np.ndarray:
    """The best places for the probe as the headers turn it: origins often mean nothing."""
    poses = _scattered(matching, matching.pose_of(np.eye(4))[:3, :3], count)
    return _leaders(matching, ROUGH, poses, kept, distinct=False)


def _centered(matching: Matching, rotations: np.ndarray) -> np.ndarray:
    """The poses with these rotations that bring the centroids together."""
    probe, target = matching.probe.foreground, matching.target.foreground
    return poses_through(rotations, probe.centroid_mm, target.centroid_mm)


def _scattered(matching: Matching, rotations: np.ndarray, count: int) -> np.ndarray:
    """Poses that put the probe anywhere in the target, taking the rotations in turn."""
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


def _evidence(matching: Matching, poses: np.ndarray, headers: np.ndarray) -> np.ndarray:
    """A small overlap counts against a pose that was picked from thousands, not the headers'."""
    found = agreement_of_poses(matching, poses)
    foretold = _foretold(matching, poses, headers) & (found.overlap > 0.1)
    return np.where(foretold, found.correlation, found.evidence)


def _foretold(matching: Matching, poses: np.ndarray, headers: np.ndarray) -> np.ndarray:
    return matching.distances_mm(poses, headers) < matching.radius_mm / 8


def _is_clear(
    matching: Matching, poses: np.ndarray, evidence: np.ndarray, headers: np.ndarray
) -> bool:
    best = evidence.argmax()
    rivals = evidence[matching.distances_mm(poses, poses[best]) > matching.radius_mm / 3]
    lead = 1.1 if _foretold(matching, poses[best], headers) else CLEAR_LEAD[matching.dimension]
    if evidence[best] < min(lead * rivals.max(initial=0), UNBEATABLE_EVIDENCE):
        return False
    least = CLEAR_SCORE_UPRIGHT if _turn(poses[best], headers) < 0.6 else CLEAR_SCORE_TURNED
    return match_score(matching, poses[best]) >= least * (1 if matching.dimension == 3 else 1.5)


def _turn(poses: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The chord of the angle between rotations: 1 at 60 degrees, and 2 at 180."""
    return np.linalg.norm((poses - other)[..., :3, :3], axis=(-2, -1)) / np.sqrt(2)


def _nearest_among_equals(
    matching: Matching, poses: np.ndarray, evidence: np.ndarray, headers: np.ndarray
) -> int:
    """The poorer the best fit, the more another pose must gain to overrule the headers."""
    turned = 2 * _turn(poses, headers)
    distances = matching.distances_mm(poses, headers) / matching.radius_mm
    remoteness = 0.75 * turned**2 / (1 + turned**2) + 0.25 * distances / (1 + distances)
    return int(np.argmax(evidence - HEADERS_TRUST * (1.05 - evidence.max()) * remoteness))
