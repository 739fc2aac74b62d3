"""Landmarks in the wrong coordinates that still lie inside their scan, so were not refused."""

from itertools import product

import numpy as np

from ..files.landmarks import RAS_TO_LPS
from ..geometry.grid import Grid
from ..geometry.transform import Transform
from .truth import LandmarkPairs

FEWEST_POINTS, MOST_POINTS = 4, 1000  # fewer may fit another reading by chance
TELLING_SHARE = 0.5  # of the error, to which another reading must bring it down
AS_GIVEN = ""
SWAPPED = "Are the fixed and moving landmarks swapped, or does the transform run backwards?"


def mixup_notes(
    pairs: LandmarkPairs, transform: Transform, fixed_grid: Grid, moving_grid: Grid
) -> tuple[str, ...]:
    """A note if the transform fits the points far better as RAS, as voxel indices or swapped."""
    if len(pairs.names) < FEWEST_POINTS:
        return ()
    some = slice(None, None, len(pairs.names) // MOST_POINTS + 1)
    fixed = _readings(pairs.fixed_mm[some], fixed_grid)
    sent = {name: transform.map_points(points) for name, points in fixed.items()}
    moving = _readings(pairs.moving_mm[some], moving_grid)
    given_mm = _mean_mm(sent[AS_GIVEN], moving[AS_GIVEN])
    others = [(_mean_mm(transform.map_points(moving[AS_GIVEN]), fixed[AS_GIVEN]), SWAPPED)]
    for first, second in product(sent, moving):
        if first == second or AS_GIVEN in (first, second):
            # Under a small motion, RAS on either side fits as well, so the side is not named.
            sides = "both sides" if first == second else "one side"
            question = f"Are the landmarks of {sides} {first or second}?"
            others.append((_mean_mm(sent[first], moving[second]), question))
    other_mm, question = min(others)
    if given_mm < moving_grid.spacing_mm.min() or other_mm > TELLING_SHARE * given_mm:
        return ()
    return (f"{question} Then the mean error is {other_mm:.2f} mm, not {given_mm:.2f} mm.",)


def _mean_mm(first_mm: np.ndarray, second_mm: np.ndarray) -> float:
    return float(np.linalg.norm(first_mm - second_mm, axis=1).mean())


def _readings(points_mm: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    """What else the numbers may have meant, as far as that is another place inside the scan."""
    others = {"RAS": points_mm * RAS_TO_LPS}
    for first in (0, 1):
        indices = (points_mm[:, ::-1] - first) * (np.array(grid.shape) > 1)
        others[f"voxel indices from {first}"] = grid.to_world(indices)
    near = grid.padded(1)
    return {AS_GIVEN: points_mm} | {
        name: points
        for name, points in others.items()
        if near.contains(points).all() and not np.allclose(points, points_mm)
    }
