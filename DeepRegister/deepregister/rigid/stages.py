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

LEAST_INFORMATION_GAIN = 1.005  # any less is the samples' noise
AGREEMENT_TOLERANCE = 0.1  # two measures never peak at quite the same pose
PERFECT_AGREEMENT = 1 - 1e-5  # the same image twice
LEAST_AFFINE_GAIN = 0.02  # in the edges' correlation: a difference of blur alone gives 0.01
STRONG_INFORMATION_GAIN = 1.1


def refine_rigid(pair: Pair, start: Start, method: str = "mutual_information") -> np.ndarray:
    """Improve the start by a rotation and a shift. `method` is mutual_information or icp."""
    matching = matching_of(pair)
    pose = matching.pose_of(start.matrix)
    searched = start.fcm is not None
    if method == "icp":
        refined = closest_points(matching, pose)
    else:
        refined = _by_information(matching, pose, searched)
    came = matching.headers if searched else pose
    poses = np.array([came, pose, refined])
    at_first, before, after = agreement_of_poses(matching, poses).correlation
    if after < before - AGREEMENT_TOLERANCE * abs(before):
        refined = pose
    # A pair that came aligned stays exactly as it was, unless there is something to gain.
    if at_first > PERFECT_AGREEMENT:
        return matching.matrix_of(came)
    if matching.distances_mm(refined, came) < matching.radius_mm / 10:
        before, after = scores(matching, FINEST, np.array([came, refined]))
        if after < LEAST_INFORMATION_GAIN * before:
            refined = came
    return matching.matrix_of(refined)


def refine_affine(pair: Pair, matrix: np.ndarray) -> np.ndarray:
    """Add stretch and shear, if a measure that took no part in finding them bears them out."""
    matching = matching_of(pair)
    pose = matching.pose_of(matrix)
    poses = np.array([pose, _by_information(matching, pose, near=False, affine=True)])
    before, after = agreement_of_poses(matching, poses).correlation
    plain, strained = scores(matching, FINEST, poses)
    # A slight strain shows only in the finest detail, where it shows strongly.
    needed = 0.0 if strained > STRONG_INFORMATION_GAIN * plain else LEAST_AFFINE_GAIN
    return matching.matrix_of(poses[int(after > before + needed)])


def _by_information(
    matching: Matching, pose: np.ndarray, near: bool, affine: bool = False
) -> np.ndarray:
    poses = pose[None]
    if not near:
        # Blur widens the reach, but can also lead away from a good start: try with and without.
        poses = np.concatenate([poses, climb(matching, COARSE, poses, 16, affine)])
    poses = climb(matching, MEDIUM, poses, 10 if affine else 14, affine)
    poses = poses[[scores(matching, MEDIUM, poses).argmax()]]
    poses = climb(matching, FINE, poses, 4, affine)
    return climb(matching, FINEST, poses, 4 if affine else 10, affine)[0]
