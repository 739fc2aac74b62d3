"""The default pipeline on real scans. The limits here only guard against regressions."""

import numpy as np
import pytest

import deepregister
from benchmarks.scoring import folded_voxels, score
from benchmarks.suites import cases

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.mark.parametrize(
    "suite, pairs, limit",
    [("brain", 1, 0.65), ("breathing", 3, 1.5), ("heart", 4, 0.83), ("hippocampus", 10, 0.77)],
)
def test_accuracy_without_folds(suite, pairs, limit):
    scores = []
    for case in cases(suite)[:pairs]:
        result = deepregister.register(case.fixed, case.moving)
        transform = result.transform.to_sitk()
        assert result.succeeded
        assert folded_voxels(case, transform) == 0
        scores.append(score(case, transform))
    assert np.mean(scores) < limit if case.has_landmarks else np.mean(scores) > limit


@pytest.mark.parametrize("suite", ["brain", "lung", "heart"])
def test_the_round_trip_is_under_a_tenth_of_a_voxel(suite):
    case = cases(suite)[0]
    result = deepregister.register(case.fixed, case.moving)
    grid, voxels = result.fixed.grid, result.fixed.voxels
    foreground = np.argwhere(voxels > voxels.min())[::17]
    there = result.transform.map_points(grid.to_world(foreground))
    back = grid.to_voxel(result.transform.inverse().map_points(there))
    assert np.percentile(np.linalg.norm(back - foreground, axis=1), 99.9) < 0.1
