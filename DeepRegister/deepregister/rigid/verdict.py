"""Says whether a registration has brought the same anatomy together."""

import numpy as np

from ..geometry.grid import affine_matrix
from ..geometry.transform import Transform
from ..geometry.volume import Pair
from ..outcome import Verdict
from .agreement import agreement_of_poses, agreement_of_transform, match_score
from .fitting import nearest_affine
from .matching import Matching, matching_of

PASSING_SCORE = {2: 0.15, 3: 0.11}  # by dimension: chance does better in 2D
# The best of thousands of poses fits better by luck, and is seldom an obvious pose.
PASSING_SCORE_ELSEWHERE = 0.18
OBVIOUS_WITHIN_RADII = 0.5
LEAST_OVERLAP = 0.02
# A deformation can bend a head until it agrees with a chest at 0.7, so it seldom counts.
PERFECT_DEFORMATION = 0.9
SPOILED_SHARE = 0.5

MATCHED = "The images match."
APART = (
    "The images do not overlap. Check that they show the same part of the body, and let the "
    "start be searched for or give an initial transform that brings them together."
)
UNLIKE = (
    "The images do not match. Check that they show the same part of the body and that their voxel "
    "sizes are right; then try masks around what they share, or an initial transform."
)
SPOILED = (
    "The images match after the linear stages, but the deformation has spoiled that. Try another "
    "similarity measure or masks around what the images share, or stop after the affine stage."
)


def judge(pair: Pair, transform: Transform) -> Verdict:
    """Judged on the transform's linear part. The score is near 0 by chance, and 1 at most."""
    matching = matching_of(pair)
    poses = [matching.pose_of(transform.matrix)]
    if not transform.is_linear:
        poses.append(matching.pose_of(nearest_affine(matching, transform)))
    linear = agreement_of_poses(matching, np.array(poses))
    if linear.overlap.max() < LEAST_OVERLAP:
        return Verdict(False, 0.0, APART)
    pose = poses[linear.evidence.argmax()]
    score, obvious = max(match_score(matching, pose), 0.0), _is_obvious(pair, matching, pose)
    matched = score >= (PASSING_SCORE[matching.dimension] if obvious else PASSING_SCORE_ELSEWHERE)
    if not transform.is_linear:
        to_target = transform.inverse() if matching.swapped else transform
        deformed = agreement_of_transform(matching, to_target)
        if matched and deformed.evidence[0] < SPOILED_SHARE * linear.evidence.max():
            return Verdict(False, score, SPOILED)
        matched = matched or bool(deformed.evidence[0] >= PERFECT_DEFORMATION)
    return Verdict(matched, score, MATCHED if matched else UNLIKE)


def _is_obvious(pair: Pair, matching: Matching, pose: np.ndarray) -> bool:
    """Whether the pose is near the headers', or near that of the two fields of view centred."""
    centered = affine_matrix(np.eye(3), pair.moving.grid.center_mm - pair.fixed.grid.center_mm)
    distances_mm = matching.distances_mm(
        np.array([matching.headers, matching.pose_of(centered)]), pose
    )
    return bool(distances_mm.min() < OBVIOUS_WITHIN_RADII * matching.radius_mm)
