import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

from deepregister import pipeline
from deepregister.errors import InputError
from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import DisplacementField, Transform
from deepregister.preparation import normalized, prepare
from deepregister.primitives import jacobian_determinant
from deepregister.settings import RegistrationSettings
from deepregister.similarity import MEASURES
from engine.helpers import oblique_grid, rotation
from engine.mock_gpu import CUDA, MockGpu
from engine.textures import inner_points, mean_error_mm, scans, wave

FIXED_GRID = oblique_grid((36, 52, 64), (2.5, 2, 2))
MOVING_GRID = oblique_grid((50, 50, 60), (2, 2.3, 2.2), (-20, 10, 30), mirrored=True)


def run(fixed, moving, fixed_mask=None, moving_mask=None, initial=None, **settings):
    masks = {"fixed_mask": fixed_mask, "moving_mask": moving_mask}
    return pipeline.run(fixed, moving, RegistrationSettings(**settings), initial=initial, **masks)


@pytest.fixture(scope="module")
def images():
    return scans(FIXED_GRID, MOVING_GRID)


@pytest.fixture(scope="module")
def outcome(images):
    return run(*images)


def test_a_known_warp_is_recovered_between_awkward_grids(images, outcome):
    points = inner_points(images[0])
    assert mean_error_mm(Transform(), points) > 4
    assert mean_error_mm(outcome.transform, points) < 0.5
    assert outcome.verdict.succeeded
    assert outcome.similarity == "combined"
    assert jacobian_determinant(outcome.transform.steps[0].vectors_voxels).min() > 0


def test_the_round_trip_is_within_a_hundredth_of_a_voxel(images, outcome):
    points, transform = inner_points(images[0]), outcome.transform
    back = transform.inverse().map_points(transform.map_points(points))
    assert np.linalg.norm(back - points, axis=1).max() < 0.02


@pytest.mark.parametrize("similarity", MEASURES)
def test_each_measure_recovers_the_warp(images, similarity):
    found = run(*images, similarity=similarity)
    assert found.similarity == similarity
    assert mean_error_mm(found.transform, inner_points(images[0])) < 0.9


@pytest.mark.parametrize("last", ["fcm", "rigid", "affine"])
def test_any_stage_can_be_the_last(images, outcome, last):
    found = run(*images, until=last)
    assert found.stages[-1].name == last
    same_stage = outcome.stages[len(found.stages) - 1].transform
    np.testing.assert_array_equal(found.transform.matrix, same_stage.matrix)
    assert found.transform.is_linear


def test_a_warp_is_recovered_from_a_far_pose(images):
    pose = affine_matrix(rotation(150, -60, 80), [70, -120, 40])
    moved = Image(images[1].voxels, Grid(MOVING_GRID.shape, pose @ MOVING_GRID.voxel_to_world))
    found, points = run(images[0], moved), inner_points(images[0])
    assert mean_error_mm(found.transform, points, lambda p: apply_matrix(pose, wave(p))) < 0.5


def test_another_modality_is_noticed_and_matched():
    def contrast(values):
        return np.where(values > 0.25, 1.25 - values, 4 * values)

    fixed, moving = scans(FIXED_GRID, MOVING_GRID, contrast=contrast)
    found = run(fixed, moving)
    assert found.similarity == "local_ncc"
    assert mean_error_mm(found.transform, inner_points(fixed)) < 1.2


@pytest.mark.parametrize("slices", [1, 2, 3, 7])
def test_thin_stacks_and_single_slices(slices):
    def truth(points):
        return wave(points, flat=True)

    grid = Grid.axis_aligned((slices, 80, 96), (8, 1.3, 1.3), (-62, -52, 4 - 4 * slices))
    fixed, moving = scans(grid, grid, truth)
    assert mean_error_mm(run(fixed, moving).transform, inner_points(fixed), truth) < 0.5


@pytest.mark.parametrize("small", ["fixed", "moving"])
def test_a_small_scan_inside_a_large_one(small):
    part, whole = (
        oblique_grid((24, 28, 30), (1.5, 1.5, 1.5)),
        oblique_grid((60, 70, 84), (1.5,) * 3),
    )
    fixed, moving = scans(*((part, whole) if small == "fixed" else (whole, part)))
    points = np.random.default_rng(0).uniform(-12, 12, (500, 3))
    assert mean_error_mm(run(fixed, moving).transform, points) < 0.5


def test_a_scan_against_itself_does_not_move(images):
    points = inner_points(images[0])
    assert mean_error_mm(run(images[0], images[0]).transform, points, lambda p: p) < 0.03


@pytest.mark.parametrize("side", [0, 1])
def test_what_a_mask_leaves_out_does_not_pull(side):
    """One half of a scan holds the anatomy 6 mm off; under the mask the rest must not follow."""
    grid = oblique_grid((40, 48, 60), (2, 2, 2))
    good = grid.points_mm()[..., 0] < 5
    spoilt, plain = scans(grid, grid, lambda p: p + np.where(good[..., None], 0, [0, 6, 0]))
    pair = (spoilt, plain) if side == 0 else (plain, spoilt)
    masks = [None, None]
    masks[side] = Image(good, grid)
    points = inner_points(plain)
    assert mean_error_mm(run(*pair).transform, points, lambda p: p) > 1.5
    assert mean_error_mm(run(*pair, *masks).transform, points, lambda p: p) < 0.5


def test_a_deformable_start_is_kept_and_improved(images):
    grid = FIXED_GRID.padded(3)
    shifts = np.moveaxis(wave(grid.points_mm()) - grid.points_mm(), -1, 0) + 1.0
    initial = Transform((DisplacementField(np.ascontiguousarray(shifts, np.float32), grid),))
    points = inner_points(images[0])
    assert mean_error_mm(
        run(*images, initial=initial, until="fcm").transform, points
    ) == pytest.approx(3**0.5, abs=0.05)
    assert mean_error_mm(run(*images, initial=initial, until="rigid").transform, points) < 0.4


def test_the_storage_order_changes_nothing(images, outcome):
    fixed = images[0]
    swapped = Grid(fixed.grid.shape[::-1], fixed.grid.voxel_to_world[:, [2, 1, 0, 3]])
    found, points = run(Image(fixed.voxels.T, swapped), images[1]), inner_points(fixed)
    assert mean_error_mm(found.transform, points, outcome.transform.map_points) < 1e-4


def test_progress_only_rises(images):
    seen = []
    pipeline.run(*images, RegistrationSettings(), progress=lambda *report: seen.append(report))
    fractions = [fraction for _, fraction in seen]
    assert fractions == sorted(fractions)
    assert seen[-1] == ("deformable", pytest.approx(1))


def test_the_gpu_path_keeps_to_its_device_and_agrees_with_the_cpu(images, outcome):
    gpu, waits = MockGpu(), []

    def note_waits(stage, fraction):
        if stage == "deformable":
            waits.append(gpu.waits)

    with gpu, torch.no_grad():
        pair = prepare(*images, device=CUDA)
        found = pipeline.run_on_pair(pair, RegistrationSettings(), progress=note_waits)
    assert found.device == "cuda"
    points = inner_points(images[0])
    assert mean_error_mm(found.transform, points, outcome.transform.map_points) < 0.05
    steps_that_wait = sum(later > earlier for earlier, later in pairwise(waits))
    assert steps_that_wait <= 3 < len(waits) / 10  # only the first of each level


def test_a_full_gpu_hands_over_to_the_cpu(images, outcome, monkeypatch):
    def prepare_on_a_full_gpu(*arguments):
        if arguments[-1] == CUDA:
            raise torch.cuda.OutOfMemoryError
        return prepare(*arguments)

    monkeypatch.setattr(pipeline, "choose_device", lambda name: CUDA)
    monkeypatch.setattr(pipeline, "prepare", prepare_on_a_full_gpu)
    found = run(*images)
    assert (found.device, len(found.notes)) == ("cpu", 1)
    assert "ran out of memory" in found.notes[0]
    np.testing.assert_array_equal(
        found.transform.steps[0].vectors_mm, outcome.transform.steps[0].vectors_mm
    )


def test_threads_under_workqueue_with_only_the_numeric_libraries():
    program = """
import sys
from concurrent.futures import ThreadPoolExecutor
sys.modules.update(dict.fromkeys(["SimpleITK", "safetensors", "matplotlib", "jinja2", "PIL"]))
import numba
from deepregister import pipeline
from deepregister.geometry.grid import Grid
from deepregister.settings import RegistrationSettings
from engine.textures import scans

grid = Grid.axis_aligned((24, 28, 32), 3.5, (-54, -47, -40))
images = scans(grid, grid)
with ThreadPoolExecutor(3) as pool:
    found = list(pool.map(lambda _: pipeline.run(*images, RegistrationSettings()), range(3)))
print(numba.threading_layer(), len({f.transform.steps[0].vectors_mm.tobytes() for f in found}))
"""
    environment = {**os.environ, "NUMBA_THREADING_LAYER": "workqueue"}
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
    assert printed.split() == [b"workqueue", b"1"]


@pytest.mark.parametrize("padding", [-1500, -2000, -3024])
def test_a_ct_scanners_padding_counts_as_air(padding):
    voxels = np.tile(np.array([padding, -1000, -1000, 0, 1000], np.int16), (4, 4, 1))
    values = normalized(Image(voxels, Grid.axis_aligned(voxels.shape))).values
    assert values[0, 0, 0].tolist() == [0, 0, 0, 0.5, 1]


def test_voxels_that_are_not_numbers_count_as_background():
    voxels = np.tile([np.nan, -np.inf, 2, 4, np.inf], (4, 4, 1))
    values = normalized(Image(voxels, Grid.axis_aligned(voxels.shape))).values
    assert values[0, 0, 0].tolist() == [0, 0, 0, 1, 1]


def test_bad_input_is_named(images):
    fixed, moving = images
    with pytest.raises(InputError, match="moving image is constant"):
        run(fixed, replace(moving, voxels=np.full_like(moving.voxels, 7)))
    with pytest.raises(InputError, match="fixed mask is empty"):
        run(fixed, moving, replace(fixed, voxels=np.zeros_like(fixed.voxels)))
    with pytest.raises(InputError, match="fixed image is a single slice"):
        run(Image(fixed.voxels[9:10], FIXED_GRID.region((9, 0, 0), (1, 52, 64))), moving)
    with pytest.raises(InputError, match="no device cuda:99"):
        run(fixed, moving, device="cuda:99")
    with pytest.raises(InputError, match="needs a model"):
        run(fixed, moving, refine=False)
