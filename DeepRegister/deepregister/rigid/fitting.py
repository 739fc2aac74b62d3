"""Linear transforms that fit points: those of another transform, or guides."""

import numpy as np

from ..geometry.grid import affine_matrix, apply_matrix
from ..geometry.transform import Transform
from .matching import Matching

SAMPLE_COUNT = 512
SCAN_WEIGHT = 1e-4  # beside a guide's: the scan settles only what the guides leave open
LEAST_VOLUME_RATIO = 0.5  # guides near one plane can ask an affine to flatten the scan


def best_rotations(covariances: np.ndarray) -> np.ndarray:
    """Kabsch's rotation, never a mirror image, for each (..., 3, 3) sum of `target ⊗ source`."""
    left, _, right = np.linalg.svd(covariances)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def nearest_rigid(matching: Matching, transform: Transform) -> np.ndarray:
    """The rigid matrix that is nearest to `transform` over the fixed object, or its mask."""
    points_mm = matching.fixed.samples_mm[:SAMPLE_COUNT]
    return _fit(points_mm, transform.map_points(points_mm), np.ones(len(points_mm)), affine=False)


def nearest_affine(matching: Matching, transform: Transform) -> np.ndarray:
    """A network or another tool may have put the linear part into its field."""
    points_mm = matching.fixed.samples_mm[:SAMPLE_COUNT]
    return _fit(points_mm, transform.map_points(points_mm), np.ones(len(points_mm)), affine=True)


def through_points(
    matching: Matching,
    matrix: np.ndarray,
    fixed_mm: np.ndarray,
    moving_mm: np.ndarray,
    affine: bool,
) -> np.ndarray:
    """`matrix`, changed no more than it takes to fit the pairs of points as well as it can."""
    scan_mm = matching.fixed.samples_mm[:SAMPLE_COUNT]
    weights = np.append(np.ones(len(fixed_mm)), np.full(len(scan_mm), SCAN_WEIGHT / len(scan_mm)))
    for strained in (False, True)[: 1 + affine]:
        reached_mm = apply_matrix(matrix, np.concatenate([fixed_mm, scan_mm]))
        # One guide shifts the scan, and does not turn it about the scan's centre.
        shift_mm = (moving_mm - reached_mm[: len(fixed_mm)]).mean(axis=0)
        targets_mm = np.concatenate([moving_mm, reached_mm[len(fixed_mm) :] + shift_mm])
        change = _fit(reached_mm, targets_mm, weights, strained)
        if np.linalg.det(change) > LEAST_VOLUME_RATIO:
            matrix = change @ matrix
    return matrix


def _fit(
    points_mm: np.ndarray, targets_mm: np.ndarray, weights: np.ndarray, affine: bool
) -> np.ndarray:
    center_mm, target_mm = (np.average(each, 0, weights) for each in (points_mm, targets_mm))
    arms_mm, reaches_mm = (
        np.sqrt(weights)[:, None] * each for each in (points_mm - center_mm, targets_mm - target_mm)
    )
    if affine:  # as a change from the identity, which stays across a single slice
        linear = np.eye(3) + np.linalg.lstsq(arms_mm, reaches_mm - arms_mm, rcond=1e-6)[0].T
    else:
        linear = best_rotations(reaches_mm.T @ arms_mm)
    return affine_matrix(linear, target_mm - linear @ center_mm)
