"""The rigid and the affine stage."""

import numpy as np

from ..geometry.volume import Pair
from .agreement import agreement_of_poses
from .ascent import climb
from .matching import Detail, matching_of
from .start import Start


def refine_rigid(pair: Pair, start: Start, method: str = "mutual_information") -> np.ndarray:
    return _refine(pair, start.matrix, affine=False)


def refine_affine(pair: Pair, matrix: np.ndarray) -> np.ndarray:
    return _refine(pair, matrix, affine=True)


def _refine(pair: Pair, matrix: np.ndarray, affine: bool) -> np.ndarray:
    matching = matching_of(pair)
    first = poses = matching.pose_of(matrix)[None]
    for detail in (Detail(32, 4096, 16), Detail(64, 8192, 32)):
        poses = climb(matching, detail, poses, 8, affine)
    poses = np.concatenate([first, poses])
    return matching.matrix_of(poses[agreement_of_poses(matching, poses).correlation.argmax()])
