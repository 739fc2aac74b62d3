"""The rigid and the affine stage. Neither gives back a worse fit than it was given."""

import numpy as np

from ..geometry.volume import Pair
from .agreement import agreement_of_poses
from .ascent import climb, scores
from .icp import closest_points
from .matching import Detail, Matching, matching_of
from .start import Start

COARSE = Detail(voxels_across=14, sample_count=2048, bin_count=8)
MEDIUM = Detail(voxels_across=32, sample_count=4096, bin_count=16)
FINE = Detail(voxels_across=64, sample_count=8192, bin_count=32)
FINEST = Detail(voxels_across=128, sample_count=16384, bin_count=32)

LEAST_INFORMATION_GAIN = 1.001  # any less is the samples' noise
LEAST_AGREEMENT_KEPT = 0.95
LEAST_AFFINE_GAIN = 0.01


def refine_rigid(pair: Pair, start: Start, method: str = "mutual_information") -> np.ndarray:
    """Improve the start by a rotation and a shift. `method` is mutual_information or icp."""
    matching = matching_of(pair)
    pose = matching.pose_of(start.matrix)
    if method == "icp":
        refined = closest_points(matching, pose)
    else:
        refined = _by_information(matching, pose, near=start.fcm is not None)
    before, after = agreement_of_poses(matching, np.array([pose, refined])).correlation
    return matching.matrix_of(refined if after >= LEAST_AGREEMENT_KEPT * before else pose)


def _by_information(matching: Matching, pose: np.ndarray, near: bool) -> np.ndarray:
    poses = pose[None]
    if not near:
        # Blur widens the reach, but can also lead away from a good start: try with and without.
        poses = np.concatenate([poses, climb(matching, COARSE, poses, 24)])
    poses = climb(matching, MEDIUM, poses, 4 if near else 12)
    poses = poses[[scores(matching, MEDIUM, poses).argmax()]]
    refined = climb(matching, FINEST, climb(matching, FINE, poses, 5), 5)[0]
    before, after = scores(matching, FINEST, np.array([pose, refined]))
    return refined if after > LEAST_INFORMATION_GAIN * before else pose


def refine_affine(pair: Pair, matrix: np.ndarray) -> np.ndarray:
    """Add stretch and shear, if a measure that took no part in finding them bears them out."""
    matching = matching_of(pair)
    poses = matching.pose_of(matrix)[None]
    refined = climb(matching, MEDIUM, poses, 12, affine=True)
    poses = np.concatenate([poses, climb(matching, FINE, refined, 6, affine=True)])
    before, after = agreement_of_poses(matching, poses).correlation
    return matching.matrix_of(poses[int(after > before + LEAST_AFFINE_GAIN)])
