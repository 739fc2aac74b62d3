import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix
from deepregister.geometry.image import Image
from deepregister.preparation import prepare
from deepregister.primitives.dispatch import reference_only
from deepregister.rigid.stages import refine_affine, refine_rigid
from deepregister.rigid.start import find_start
from engine.rigid.phantoms import SLICE, VOLUME, error_mm, head, motion, moved

FIXED = head()
SLAB = Grid.axis_aligned((5, 64, 64), (6.0, 3.0, 3.0), (-95, -95, 8))
CROP = Grid.axis_aligned((24, 24, 24), 2.5, (-10, -5, -25))


def align(fixed, moving):
    pair = prepare(fixed, moving)
    return refine_rigid(pair, find_start(pair))


def random_pose(seed):
    rng = np.random.default_rng(seed)
    return affine_matrix(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.uniform(-9, 9, 3))


@pytest.mark.parametrize("seed", range(4))
def test_any_pose_is_recovered_across_modalities(seed):
    pose = random_pose(seed)
    assert error_mm(align(FIXED, head(pose=pose, modality="pd")), pose) < 0.5


def test_a_round_object_is_aligned_by_what_is_inside():
    pose, ball = random_pose(4), (70.0, 70.0, 70.0)
    found = align(head(semi_axes_mm=ball), head(pose=pose, modality="pd", semi_axes_mm=ball))
    assert error_mm(found, pose) < 0.5


def test_a_third_of_the_field_of_view_may_be_missing():
    pose = random_pose(5)
    moving = head(VOLUME.region((0, 20, 0), (48, 28, 48)), pose, "pd")
    assert error_mm(align(FIXED, moving), pose) < 0.5


def test_grids_may_be_oblique_anisotropic_left_handed_and_far_apart():
    pose = motion((0, 130, 40), (400, -250, 90))
    grid = Grid.axis_aligned((28, 64, 56), (7.0, 3.0, -3.5), (96, -95, -95))
    moving = head(moved(grid, pose @ motion((20, 10, -25))), pose, "pd")
    assert error_mm(align(FIXED, moving), pose) < 0.5


@pytest.mark.parametrize("grid", [SLAB, CROP], ids=["slab", "crop"])
@pytest.mark.parametrize("shift_mm", [0, 200])
def test_a_part_finds_its_place_in_the_whole_either_way_round(grid, shift_mm):
    pose = motion(shift_mm=(shift_mm, 0, -shift_mm))
    part = head(moved(grid, pose), pose, "pd")
    for found in (align(FIXED, part), np.linalg.inv(align(part, FIXED))):
        assert abs(apply_matrix(found - pose, grid.corners_mm)).max() < 1


@pytest.mark.parametrize("grid", [VOLUME, SLICE, SLAB], ids=["volume", "slice", "slab"])
def test_an_aligned_pair_stays_exactly_as_it_is(grid):
    pair = prepare(head(grid), head(grid, modality="pd"))
    found = refine_affine(pair, refine_rigid(pair, find_start(pair)))
    assert found == pytest.approx(np.eye(4), abs=1e-9)


def test_of_poses_that_fit_equally_the_one_nearest_the_headers_wins():
    def ellipsoid(pose):
        points_mm = apply_matrix(np.linalg.inv(pose), VOLUME.points_mm())
        radius = np.linalg.norm(points_mm / (45, 75, 60), axis=-1)
        return Image(np.interp(radius, [0.5, 0.6, 0.95, 1.05], [0.5, 1, 1, 0]), VOLUME)

    found = align(ellipsoid(np.eye(4)), ellipsoid(motion((0, 0, 150))))
    assert error_mm(found, motion((0, 0, -30))) < 1


@pytest.mark.parametrize("grid", [VOLUME, SLICE], ids=["volume", "slice"])
def test_a_mirror_image_is_never_the_answer(grid):
    pair = prepare(head(grid), head(grid, np.diag([-1.0, 1, 1, 1])))
    found = refine_affine(pair, refine_rigid(pair, find_start(pair)))
    dimension = 2 if grid.is_flat else 3
    assert np.linalg.det(found[:dimension, :dimension]) > 0


@pytest.mark.parametrize("angle_deg", [-170, -95, 40, 133])
def test_slices_are_aligned_within_their_plane(angle_deg):
    pose = motion((0, 0, angle_deg), (11, -14, 0))
    found = align(head(SLICE), head(SLICE, pose, "pd"))
    assert error_mm(found, pose, flat=True) < 0.2
    assert found[2] == pytest.approx([0, 0, 1, 0], abs=1e-9)


def test_slices_in_different_oblique_planes_are_laid_on_each_other():
    turn = motion((0, 0, 110), (5, 8, 0))
    first, second = motion((50, 20, 0), (3, 4, 5)), motion((20, 45, 10), (-30, 4, 60))
    fixed = Image(head(SLICE).voxels, moved(SLICE, first))
    moving = Image(head(SLICE, turn, "pd").voxels, moved(SLICE, second))
    assert error_mm(np.linalg.inv(second) @ align(fixed, moving) @ first, turn, flat=True) < 0.2


def test_results_repeat_and_torch_alone_finds_the_same():
    moving = head(pose=random_pose(6), modality="pd")
    found = align(FIXED, moving)
    assert np.array_equal(found, align(FIXED, moving))
    with reference_only():
        assert error_mm(align(FIXED, moving), found) < 0.1
