import json

import numpy as np
import pytest

from deepregister.geometry.image import Image
from deepregister.preparation import normalized, prepare
from deepregister.rigid.fcm import fcm_start, first_centers, fuzzy_c_means, object_points
from deepregister.rigid.foreground import find_foreground
from engine.rigid.phantoms import SLICE, VOLUME, error_mm, head, motion, moved


def egg(grid, pose):
    """Narrower towards +x and +z, and symmetric in y, as a head is from left to right."""
    x, y, z = np.moveaxis(moved(grid, np.linalg.inv(pose)).points_mm(), -1, 0)
    width = 50 * (1 - x / 200) * np.exp(-z / 60)
    return Image(((x / 75) ** 2 + (y / width) ** 2 + (z / 30) ** 2 < 1).astype(np.float32), grid)


def test_two_separate_groups_are_found():
    points = np.random.default_rng(0).normal(size=(400, 3)) + np.repeat([[0], [30]], 200, axis=0)
    means = points.reshape(2, 200, 3).mean(axis=1)
    centers, _ = fuzzy_c_means(points, points[:2])
    assert np.sort(centers, axis=0) == pytest.approx(means, abs=0.01)


@pytest.mark.parametrize("angle_deg", range(-165, 180, 30))
def test_the_2d_tilt_follows_the_object_and_never_flips(angle_deg):
    pose = motion((0, 0, angle_deg), (9, -13, 0))
    result = fcm_start(prepare(egg(SLICE, np.eye(4)), egg(SLICE, pose)))
    assert result.moving.tilt_deg == pytest.approx(angle_deg, abs=1)
    assert result.rotation_deg == pytest.approx(abs(angle_deg), abs=1)
    assert error_mm(result.matrix, pose, flat=True) < 1


@pytest.mark.parametrize(
    "rotation_deg", [(100, -40, 65), (0, 170, 20), (-50, 10, -120), (9, 80, 0)]
)
def test_the_3d_form_finds_all_three_axes(rotation_deg):
    pose = motion(rotation_deg, (9, -13, 4))
    result = fcm_start(prepare(egg(VOLUME, np.eye(4)), egg(VOLUME, pose)))
    assert np.linalg.det(result.matrix) == pytest.approx(1)
    assert np.diag(pose[:3, :3].T @ result.matrix[:3, :3]) == pytest.approx(1, abs=0.01)


def test_our_first_centres_need_far_fewer_iterations_than_random_ones():
    points = object_points(find_foreground(normalized(head(SLICE, motion((0, 0, 30))))))
    centers, ours = fuzzy_c_means(points, first_centers(points))
    for seed in range(5):
        weights = np.random.default_rng(seed).dirichlet((1, 1), len(points)).T ** 2
        found, count = fuzzy_c_means(points, weights @ points / weights.sum(axis=1)[:, None], 300)
        assert np.sort(found, axis=0) == pytest.approx(np.sort(centers, axis=0), abs=0.2)
        assert count > 3 * ours


def test_the_result_is_ready_for_json():
    pose = motion(shift_mm=(10, -6, 0))
    result = fcm_start(prepare(egg(SLICE, np.eye(4)), egg(SLICE, pose)))
    record = json.loads(json.dumps(result.to_dict()))
    assert record["translation_mm"] == pytest.approx([10, -6, 0], abs=0.1)
    assert np.shape(record["fixed"]["centers_mm"]) == (1, 2, 3)
    assert record["moving"]["iterations"][0] >= 1
