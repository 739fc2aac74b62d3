import numpy as np
import pytest

from deepregister.errors import InputError
from deepregister.evaluation.landmarks import landmark_errors
from deepregister.evaluation.truth import pair_labels, pair_landmarks
from deepregister.files.labels import LabelMap, Segment
from deepregister.files.landmarks import Landmarks
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform

GRID = Grid.axis_aligned((20, 20, 20))
POINTS_MM = np.array([[1.0, 1, 1], [2, 2, 2], [3, 3, 3]])
ONES = Image(np.ones(GRID.shape, np.uint8), GRID)


def paired(fixed_names, moving_names, moving_mm=POINTS_MM):
    return pair_landmarks(
        Landmarks(POINTS_MM, tuple(fixed_names)),
        Landmarks(moving_mm, tuple(moving_names)),
        GRID,
        GRID,
    )


@pytest.mark.parametrize(
    "fixed, moving, paired_by, order",
    [
        ("abc", "cab", "name", [2, 3, 1]),
        (["é 1", "b", "c"], ["B", "e\u0301\u00a01", "c"], "name", [2, 1, 3]),
        ("abc", "def", "order", [1, 2, 3]),
        ("abc", "", "order", [1, 2, 3]),
        ("aab", "aab", "order", [1, 2, 3]),
    ],
)
def test_pairing(fixed, moving, paired_by, order):
    pairs = paired(fixed, moving)
    assert (pairs.paired_by, pairs.moving_mm[:, 0].tolist()) == (paired_by, order)


def test_names_that_contradict_the_order_are_refused():
    with pytest.raises(InputError, match="'c' is number 3 of the fixed points but number 2"):
        paired("abc", "acd")


def test_an_unplaced_point_takes_only_its_own_pair_out():
    pairs = paired("abc", "", POINTS_MM * [[1], [np.nan], [1]])
    assert (pairs.names, pairs.unplaced, pairs.moving_mm[:, 0].tolist()) == (("a", "c"), 1, [1, 3])


def test_errors_along_each_axis_and_in_all():
    pairs = paired("", "", POINTS_MM + np.array([[3, 4, 0], [3, 4, 0], [3, 4, 12]]))
    errors = landmark_errors(pairs, Transform.from_matrix(affine_matrix(np.eye(3), [3, 4, 3])))
    assert (errors.before.mean_mm, errors.before.max_mm) == (pytest.approx(23 / 3), 13)
    assert (errors.after.mean_dx_dy_dz_mm, errors.after.max_mm) == ([0, 0, 5], 9)
    assert (errors.points[0].before.dy_mm, errors.points[2].after.dz_mm) == (-4, -9)


@pytest.mark.parametrize(
    "moving, cause",
    [
        (None, "no moving labels"),
        (Image(ONES.voxels * 0, GRID), "every voxel is 0"),
        (Image(ONES.voxels, GRID.region((90, 0, 0), GRID.shape)), "outside their image"),
        (Image(ONES.voxels * 2, GRID), "no label value in common"),
        (LabelMap((ONES,), (Segment(1, name="spleen"),)), "no segment name in common"),
    ],
)
def test_labels_that_cannot_be_compared_are_refused(moving, cause):
    with pytest.raises(InputError, match=cause):
        pair_labels(LabelMap((ONES,), (Segment(1, name="liver"),)), moving, GRID, GRID)
