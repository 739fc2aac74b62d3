from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from deepregister import InputError, pipeline, register
from deepregister.corrections import Corrections
from deepregister.geometry.box import Box
from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.preparation import prepare
from deepregister.refinement.constraints import Constraints
from deepregister.refinement.guides import Guides
from deepregister.refinement.unfolding import least_determinants
from deepregister.settings import STIFFNESSES, RegistrationSettings
from engine.helpers import oblique_grid, rotation, sitk_points
from engine.mock_gpu import CUDA, MockGpu
from engine.textures import inner_points, mean_error_mm, scans, wave

GRID = oblique_grid((30, 38, 44), (2.8, 2.5, 2.5))
HALF_VOXEL_MM = 1.25
APART = np.array([[0, 1, 0], [0, -1, 0]])
LEFT, RIGHT = np.array([[28.0, 0, 0]]), np.array([[-28.0, 0, 0]])


@pytest.fixture(scope="module")
def images():
    return scans(GRID, oblique_grid((34, 40, 44), (2.6, 2.6, 2.7), (-20, 10, 30), mirrored=True))


@pytest.fixture(scope="module")
def first(images):
    return register(*images).transform


def balls(*centers_mm, radius_mm=11):
    distances_mm = [np.linalg.norm(GRID.points_mm() - center, axis=-1) for center in centers_mm]
    return Image((np.min(distances_mm, axis=0) < radius_mm).astype(np.uint8), GRID)


def stretch_mm(transform, points_mm):
    """The largest change in the distance between two of the points."""
    before, after = (
        np.linalg.norm(each[:, None] - each, axis=-1)
        for each in (points_mm, transform.map_points(points_mm))
    )
    return np.abs(after - before).max()


def around(center_mm, reach_mm=6):
    return center_mm + np.random.default_rng(0).uniform(-reach_mm, reach_mm, (60, 3))


def has_no_folds(transform):
    field = transform.field.vectors_voxels
    return least_determinants(field, torch.ones_like(field[0], dtype=torch.bool)).min() > 0


@pytest.mark.parametrize("count, offset_mm", [(1, 18), (20, 6)])
@pytest.mark.parametrize("is_correction", [True, False])
def test_guides_are_met_against_the_images_without_a_fold(
    images, first, count, offset_mm, is_correction
):
    fixed_mm = inner_points(images[0], count)
    directions = np.random.default_rng(1).normal(size=(count, 3))
    moving_mm = (
        wave(fixed_mm) + offset_mm * directions / np.linalg.norm(directions, axis=1)[:, None]
    )
    previous = first if is_correction else None
    result = register(*images, previous=previous, fixed_guides=fixed_mm, moving_guides=moving_mm)
    reached_mm = sitk_points(result.transform.to_sitk(), fixed_mm)
    assert np.linalg.norm(reached_mm - moving_mm, axis=1).max() < HALF_VOXEL_MM
    assert has_no_folds(result.transform)
    assert result.to_dict()["guides"]["met"]


def test_guides_that_cannot_be_met_are_reported_and_fold_nothing(images, first):
    guides = {
        "fixed_guides": np.repeat(LEFT, 2, 0),
        "moving_guides": wave(LEFT) + 6 * APART,
    }
    result = register(*images, previous=first, **guides)
    summary = result.to_dict()
    assert summary["guides"]["largest_miss_mm"] == pytest.approx(6, abs=0.1)
    assert "A guide is missed by 6.0 mm" in summary["notes"][0]
    assert has_no_folds(result.transform)


def test_a_correction_keeps_the_present_result_elsewhere(images, first):
    """The first guide is wrong, so only starting from the present result can keep it."""
    wrong = register(*images, previous=first, fixed_guides=LEFT, moving_guides=wave(LEFT) + 3)
    again = register(
        *images, previous=wrong.transform, fixed_guides=RIGHT, moving_guides=wave(RIGHT) - 3
    )
    assert [stage.name for stage in again.outcome.stages] == ["deformable", "corrections"]
    assert mean_error_mm(again.transform, around(LEFT), wrong.transform.map_points) < 0.01
    assert again.transform.map_points(RIGHT) == pytest.approx(wave(RIGHT) - 3, abs=0.1)
    assert len(again.transform.guides_mm) == 2


def test_a_new_stiffness_reaches_beyond_a_new_guide(images, first):
    guides = {"fixed_guides": RIGHT, "moving_guides": wave(RIGHT) - 3}
    result = register(*images, previous=first, stiffness="stiff", **guides)
    assert mean_error_mm(result.transform, around(LEFT), first.map_points) > 0.3


def test_guides_rescue_a_wrong_start(images):
    pose = affine_matrix(rotation(0, 0, 180), [30, 0, 0])
    moving = replace(
        images[1], grid=Grid(images[1].grid.shape, pose @ images[1].grid.voxel_to_world)
    )
    fixed_mm = inner_points(images[0], 4)
    guides = {"fixed_guides": fixed_mm, "moving_guides": apply_matrix(pose, wave(fixed_mm))}
    found = register(images[0], moving, start="headers", **guides).transform
    assert (
        mean_error_mm(found, inner_points(images[0]), lambda p: apply_matrix(pose, wave(p))) < 0.7
    )


@pytest.mark.parametrize("until, count", [("rigid", 1), ("rigid", 3), ("affine", 4)])
def test_guides_steer_a_linear_result(images, until, count):
    truth = affine_matrix(rotation(4, 0, 9) * (1.1 if until == "affine" else 1), [5, -4, 3])
    fixed_mm = np.array([[20.0, 0, 0], [-20, 10, 0], [0, -20, 5], [0, 0, -20]])[:count]
    moving_mm = apply_matrix(truth, fixed_mm)
    found = register(*images, until=until, fixed_guides=fixed_mm, moving_guides=moving_mm).transform
    assert found.map_points(fixed_mm) == pytest.approx(moving_mm, abs=0.05)
    assert np.linalg.det(found.matrix) == pytest.approx(np.linalg.det(truth), abs=0.01)


def test_no_error_is_reported_on_a_point_that_steered_now_or_earlier(images, first):
    guided = register(*images, previous=first, fixed_guides=LEFT, moving_guides=wave(LEFT))
    later = register(*images, initial=guided.transform, until="rigid")
    points_mm = np.concatenate([LEFT + 0.5, RIGHT])
    for result in (guided, later):
        errors = result.evaluate(fixed_landmarks=points_mm, moving_landmarks=wave(points_mm))
        assert [point.name for point in errors.landmarks.points] == ["2"]
        assert errors.landmarks.steered == 1
    summary = guided.to_dict(guided.evaluate(fixed_landmarks=LEFT, moving_landmarks=wave(LEFT)))
    assert summary["landmarks"] is None
    assert [stage["landmark_mean_mm"] for stage in summary["stages"]] == [None, None]
    assert "Every landmark lies on a guide" in summary["notes"][0]


@pytest.mark.parametrize("is_correction", [True, False])
def test_a_turned_box_aligns_one_of_two_parts_that_moved_apart(is_correction):
    own = affine_matrix(rotation(0, 0, 5), [1, 5, -3])

    def truth(points_mm):
        return np.where(points_mm[..., :1] > 12, apply_matrix(own, points_mm), points_mm)

    pair = scans(GRID, GRID, truth)
    whole = register(*pair, until="rigid").transform
    box = Box(LEFT[0], np.array([40, 22, 36]), rotation(0, 0, 90))
    local = register(*pair, until="rigid", box=box, previous=whole if is_correction else None)
    assert mean_error_mm(whole, around(LEFT), truth) > 5
    assert mean_error_mm(local.transform, around(LEFT), truth) < 0.3
    assert local.succeeded
    assert local.transform.matrix[:3, :3].T @ local.transform.matrix[:3, :3] == pytest.approx(
        np.eye(3)
    )
    assert local.consistency().summary.max_mm < 1


@pytest.mark.parametrize("kind", ["field", "shift"])
def test_a_box_mends_its_part_of_any_transform_and_leaves_the_rest(images, first, kind):
    previous = sitk.TranslationTransform(3, (1, 2, 0))
    if kind == "field":
        previous = first.then(Transform.from_matrix(affine_matrix(np.eye(3), [0, 3, 0]))).to_sitk()
    found = register(*images, previous=previous, box=Box(LEFT[0], np.full(3, 34))).transform
    assert mean_error_mm(found, around(LEFT)) < 0.6
    assert found.map_points(around(RIGHT)) == pytest.approx(
        sitk_points(previous, around(RIGHT)), abs=1e-3
    )
    assert has_no_folds(found)


def test_each_stiffness_bends_less_than_the_one_before(images, first):
    spreads = [
        register(*images, previous=first, stiffness=name).jacobian.voxels.std()
        for name in STIFFNESSES
    ]
    assert np.all(np.diff(spreads) < 0)
    assert spreads[-1] < spreads[1] / 2


def test_two_bones_under_one_label_each_stay_rigid_in_a_stretched_scan():
    def truth(points_mm):
        return wave(points_mm) * [1.1, 1, 0.95]

    pair, bones = scans(GRID, GRID, truth), balls(LEFT, RIGHT)
    free, held = register(*pair), register(*pair, rigid_structures=bones)
    for center_mm in (LEFT, RIGHT):
        assert stretch_mm(free.transform, around(center_mm)) > 1
        assert stretch_mm(held.transform, around(center_mm)) < 0.1
        assert mean_error_mm(held.transform, center_mm, truth) < 1
    (region,) = held.evaluate(fixed_labels=bones).structures
    assert (region.jacobian_min, region.jacobian_max) == pytest.approx((1, 1), abs=0.03)
    assert has_no_folds(held.transform)
    assert held.to_dict()["corrections"]["rigid_pieces"] == 2


def test_a_guide_moves_a_rigid_structure_whole(images, first):
    guides = {"fixed_guides": LEFT, "moving_guides": wave(LEFT) + np.array([0, 5, 0])}
    result = register(*images, previous=first, rigid_structures=balls(LEFT), **guides)
    assert result.outcome.guides.met
    assert stretch_mm(result.transform, around(LEFT)) < 0.3


def test_a_structure_that_guides_must_bend_is_reported(images, first):
    fixed_mm = LEFT + 7 * APART
    guides = {"fixed_guides": fixed_mm, "moving_guides": wave(fixed_mm) + 4 * APART}
    result = register(*images, previous=first, rigid_structures=balls(LEFT), **guides)
    assert any("rigid structure is bent" in note for note in result.outcome.notes)


def test_all_corrections_work_on_a_2d_image():
    grid = Grid.axis_aligned((1, 80, 96), (1, 1.3, 1.3), (-62, -52, 0))
    pair = [replace(scan, dimension=2) for scan in scans(grid, grid, lambda p: wave(p, flat=True))]
    disc = (np.linalg.norm(grid.points_mm() - RIGHT, axis=-1) < 10).astype(np.uint8)
    result = register(
        *pair,
        previous=register(*pair).transform,
        box=Box(np.zeros(3), np.array([90, 60, 1])),
        rigid_structures=Image(disc, grid, 2),
        fixed_guides=[[28, 0]],
        moving_guides=[[30, 8]],
    )
    assert result.transform.to_sitk().TransformPoint((28, 0)) == pytest.approx((30, 8), abs=0.1)
    assert stretch_mm(result.transform, around(RIGHT) * [1, 1, 0]) < 0.1
    assert 0 < result.consistency().summary.mean_mm < 2


def test_corrections_keep_to_a_gpus_rules(images, first):
    constraints = Constraints(Guides(RIGHT, wave(RIGHT) + 3), balls(LEFT).reoriented())
    corrections = Corrections(first, Box(np.zeros(3), np.full(3, 80)), constraints)
    with MockGpu(), torch.no_grad():
        pair = prepare(*images, device=CUDA)
        found = pipeline.run_on_pair(pair, RegistrationSettings(), corrections=corrections)
    assert found.guides.met
    assert stretch_mm(found.transform, around(LEFT)) < 0.1


def test_threads_that_share_their_inputs_get_what_each_gets_alone(images, first):
    def correct(stiffness):
        guides = {"fixed_guides": LEFT, "moving_guides": wave(LEFT) + 2}
        result = register(*images, previous=first, stiffness=stiffness, **guides)
        return result.transform.field.vectors_mm.tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(correct, STIFFNESSES[:3])) == list(map(correct, STIFFNESSES[:3]))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"box": Box(np.full(3, 500), np.full(3, 20))}, "the box holds 0 voxels"),
        ({"fixed_guides": LEFT}, "fixed guides are given, but no moving guides"),
        ({"fixed_guides": LEFT, "moving_guides": [[0, 0, 0]] * 2}, "unequal guide counts"),
        ({"initial": Transform(), "previous": Transform()}, "leave the initial one out"),
        ({"rigid_structures": balls(LEFT), "until": "affine"}, "stretches rigid structures"),
        ({"rigid_structures": balls(LEFT, radius_mm=0)}, "every voxel is 0"),
        ({"stiffness": "hard"}, "choose from soft, normal, firm, stiff"),
    ],
)
def test_bad_corrections_are_named(images, arguments, message):
    with pytest.raises(InputError, match=message):
        register(*images, **arguments)
