from dataclasses import replace

import numpy as np
import pytest

from deepregister import register
from deepregister.api import load_result
from deepregister.geometry.grid import affine_matrix
from deepregister.geometry.transform import DisplacementField, Transform
from deepregister.report.planes import values_at
from engine.helpers import oblique_grid
from engine.textures import inner_points, scans, wave

GRID = oblique_grid((30, 38, 44), (2.8, 2.5, 2.5))


def test_the_map_finds_and_measures_a_local_error_in_another_tools_field():
    images, points_mm = scans(GRID, GRID), GRID.points_mm()
    bump_mm = 6 * np.exp(-np.sum((points_mm - [20, 0, 0]) ** 2, axis=-1) / 200)
    shifts_mm = wave(points_mm) - points_mm + bump_mm[..., None] * [0, 1, 0]
    field = DisplacementField(np.moveaxis(shifts_mm, -1, 0).astype(np.float32, order="C"), GRID)
    found = load_result(Transform((field,)), *images).consistency()
    at_error, elsewhere = values_at(found.map, np.array([[20.0, 0, 0], [-20, 0, 0]]))
    assert at_error == pytest.approx(6, abs=0.8)
    assert 0 < elsewhere < 0.7
    assert found.summary.reverse_succeeded
    assert found.map.voxels[0, 0, 0] == 0  # air


def test_the_reverse_run_does_not_start_from_a_wrong_pose():
    image = scans(GRID, GRID)[0]
    wrong = Transform.from_matrix(affine_matrix(np.eye(3), [0, 8, 0]))
    assert load_result(wrong, image, image).consistency().summary.mean_mm == pytest.approx(8, 0.01)


def test_what_the_moving_scan_does_not_show_is_not_compared():
    fixed, moving = scans(GRID, GRID.region((0, 0, 0), (30, 38, 30)))
    result = register(fixed, moving)
    points_mm = inner_points(fixed)
    columns = moving.grid.to_voxel(wave(points_mm))[:, 2]
    values = values_at(result.consistency().map, points_mm, nearest=True)
    assert not values[columns > 32].any()
    assert values[columns < 27].all()


def test_a_reverse_run_that_fails_is_flagged():
    fixed = scans(GRID, GRID)[0]
    noise = replace(fixed, voxels=np.random.default_rng(0).random(GRID.shape, np.float32))
    assert not load_result(Transform(), fixed, noise).consistency().summary.reverse_succeeded
