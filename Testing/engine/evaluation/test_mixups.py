import numpy as np
import pytest

from deepregister.evaluation.mixups import mixup_notes
from deepregister.evaluation.truth import pair_landmarks
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.transform import Transform

GRID = Grid.axis_aligned((60, 60, 60), 4, (-118, -118, -118))  # around 0, as most scans are
SHIFT_MM = np.array([6.0, -8.0, 2.0])
TRANSFORM = Transform.from_matrix(affine_matrix(np.eye(3), SHIFT_MM))
FIXED_MM = np.random.default_rng(0).uniform(-80, 80, (12, 3))
MOVING_MM = FIXED_MM + SHIFT_MM + [0, 0, 1]


def ras(points_mm):
    return points_mm * [-1, -1, 1]


def voxels(points_mm):
    return (points_mm + 118) / 4 + 1


def notes(fixed, moving, transform=TRANSFORM):
    return mixup_notes(pair_landmarks(fixed, moving, GRID, GRID), transform, GRID, GRID)


@pytest.mark.parametrize(
    "fixed, moving, question",
    [
        (ras(FIXED_MM), ras(MOVING_MM), "landmarks of both sides RAS"),
        (ras(FIXED_MM), MOVING_MM, "landmarks of one side RAS"),
        (FIXED_MM, voxels(MOVING_MM), "landmarks of one side voxel indices from 1"),
        (MOVING_MM, FIXED_MM, "fixed and moving landmarks swapped"),
    ],
)
def test_points_that_fit_another_reading_are_questioned(fixed, moving, question):
    (note,) = notes(fixed, moving)
    assert note.startswith(f"Are the {question}") and "the mean error is 1.00 mm" in note


def test_right_points_are_not_questioned_even_under_a_wrong_transform():
    assert notes(FIXED_MM, MOVING_MM) == ()
    assert notes(FIXED_MM, MOVING_MM, Transform()) == ()
    assert notes(FIXED_MM, MOVING_MM, TRANSFORM.then(TRANSFORM).then(TRANSFORM)) == ()
