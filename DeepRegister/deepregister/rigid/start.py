"""Finds the pose from which the rigid stage starts."""

from dataclasses import dataclass

import numpy as np

from ..geometry.volume import Pair
from .agreement import agreement_of_poses
from .ascent import climb, scores
from .fcm import FcmResult, compare_objects
from .matching import Detail, matching_of
from .poses import axis_swaps, poses_through, turns_about


@dataclass(frozen=True, eq=False)
class Start:
    matrix: np.ndarray  # fixed to moving
    fcm: FcmResult | None = None  # None when the start was given


def given_start(matrix: np.ndarray) -> Start:
    """The user's initial transform, or the identity for the headers' pose."""
    return Start(np.array(matrix, dtype=float))


def find_start(pair: Pair) -> Start:
    matching = matching_of(pair)
    fcm = compare_objects(matching.fixed.foreground, matching.moving.foreground)
    probe, target = (fcm.moving, fcm.fixed) if matching.swapped else (fcm.fixed, fcm.moving)
    turns = axis_swaps() if matching.dimension == 3 else turns_about(np.eye(3)[2], 24)
    headers = matching.pose_of(np.eye(4))
    rotations = np.concatenate([headers[None, :3, :3], target.axes @ turns @ probe.axes.T])
    poses = poses_through(rotations, probe.centroid_mm, target.centroid_mm)
    coarse = Detail(16, 512, 8)
    poses = climb(matching, coarse, np.concatenate([headers[None], poses]), 10)
    best = np.argsort(-scores(matching, coarse, poses))[:4]
    poses = climb(matching, Detail(32, 2048, 16), poses[[0, 1, *best]], 8)
    evidence = agreement_of_poses(matching, poses).evidence
    evidence[:2] *= 1.2
    return Start(matching.matrix_of(poses[evidence.argmax()]), fcm)
