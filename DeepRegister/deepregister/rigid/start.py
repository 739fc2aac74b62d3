"""Finds the pose from which the rigid stage starts."""

from dataclasses import dataclass

import numpy as np

from ..geometry.volume import Pair
from .fcm import FcmResult, compare_objects
from .matching import matching_of
from .search import best_pose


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
    return Start(matching.matrix_of(best_pose(matching, fcm)), fcm)
