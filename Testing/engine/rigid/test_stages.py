import numpy as np
import pytest

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.preparation import prepare
from deepregister.rigid.stages import refine_affine, refine_rigid
from deepregister.rigid.start import find_start, given_start
from deepregister.rigid.verdict import judge
from engine.rigid.phantoms import SLICE, VOLUME, error_mm, head, motion

FIXED = head()
METHODS = ["mutual_information", "icp"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "grid", [VOLUME, VOLUME.region((0, 18, 0), (48, 30, 48)), SLICE], ids=["all", "part", "slice"]
)
def test_a_rough_start_is_refined(method, grid):
    flat = grid.is_flat
    pose = motion((0, 0, 18) if flat else (9, -7, 12), (7, -9, 0 if flat else 5))
    pair = prepare(head(SLICE) if flat else FIXED, head(grid, pose, "pd"))
    found = refine_rigid(pair, given_start(np.eye(4)), method)
    assert error_mm(found, pose, flat) < 1
    assert found[:3, :3] @ found[:3, :3].T == pytest.approx(np.eye(3), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_given_start_is_not_searched_away_from(method):
    upside_down = motion((180, 0, 0))
    found = refine_rigid(prepare(FIXED, head(modality="pd")), given_start(upside_down), method)
    assert np.trace(found[:3, :3] @ upside_down[:3, :3]) > 2  # within 60 degrees


@pytest.mark.parametrize("method", METHODS)
def test_a_right_start_is_kept(method):
    pose = motion((30, 60, -20), (4, 5, -6))
    found = refine_rigid(prepare(FIXED, head(pose=pose, modality="pd")), given_start(pose), method)
    assert found == pytest.approx(pose)


@pytest.mark.parametrize("grid", [VOLUME, SLICE], ids=["volume", "slice"])
@pytest.mark.parametrize("amount", [0.25, 1])
def test_a_known_affine_is_recovered(grid, amount):
    strain = amount * np.array([[0.12, 0.05, 0], [0.03, -0.1, 0.04], [-0.05, 0, 0.08]])
    if grid.is_flat:
        strain[2] = strain[:, 2] = 0
    truth = motion((0, 0, 70), (4, -3, 0)) @ affine_matrix(np.eye(3) + strain, 0)
    pair = prepare(head(grid), head(grid, truth, "pd"))
    found = refine_affine(pair, refine_rigid(pair, find_start(pair)))
    assert error_mm(found, truth, grid.is_flat) < 0.4


def test_a_thin_stack_is_not_strained_for_a_local_change():
    stack = Grid.axis_aligned((8, 80, 80), (10.0, 2.0, 2.0), (-79, -79, -35))
    before = head(stack)
    beating = np.linalg.norm(stack.points_mm() - (10, 10, 10), axis=-1) < 25
    after = np.where(beating, head(stack, np.diag([0.8, 0.8, 0.8, 1])).voxels, before.voxels)
    assert refine_affine(prepare(before, Image(after, stack)), np.eye(4)) == pytest.approx(
        np.eye(4)
    )


@pytest.mark.parametrize("side", ["fixed_mask", "moving_mask"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_mask_chooses_which_half_is_aligned(side, sign):
    poses = {-1: motion((0, 0, 6), (0, 5, 0)), 1: motion((5, 0, 0), (0, -6, 3))}
    x_mm = VOLUME.points_mm()[..., 0]
    halves = [head(pose=pose, modality="pd").voxels for pose in poses.values()]
    mask = Image(sign * x_mm > 12, VOLUME)
    pair = prepare(FIXED, Image(np.where(x_mm < 0, *halves), VOLUME), **{side: mask})
    assert error_mm(refine_rigid(pair, find_start(pair)), poses[sign]) < 0.6


def test_a_small_mask_in_a_large_image_is_honoured():
    grid = Grid.axis_aligned((1, 600, 600), 1.0, (-300, -300, 0))
    distance_mm = np.linalg.norm(grid.points_mm(), axis=-1)
    pose = motion(shift_mm=(2, -1.5, 0))
    fixed = head(grid)
    moving = Image(np.where(distance_mm < 22, head(grid, pose).voxels, fixed.voxels), grid)
    pair = prepare(fixed, moving, fixed_mask=Image(distance_mm < 18, grid))
    assert refine_rigid(pair, given_start(np.eye(4))) == pytest.approx(pose, abs=0.1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 2, 2), (2, 2, 2), (1, 3, 40), (3, 5, 4), (20, 20, 20)])
def test_images_with_next_to_nothing_in_them_are_left_in_place(method, shape):
    voxels = np.zeros(shape, np.float32)
    voxels[tuple(size // 2 for size in shape)] = 1
    image = Image(voxels, Grid.axis_aligned(shape))
    for mask in (None, image):
        pair = prepare(image, image, mask, mask)
        found = refine_affine(pair, refine_rigid(pair, find_start(pair), method))
        assert found == pytest.approx(np.eye(4), abs=1e-9)
        assert np.isfinite(judge(pair, Transform.from_matrix(found)).score)
