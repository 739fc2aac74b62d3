import numpy as np
import pytest
from scipy import ndimage

from deepregister.geometry.image import Image
from deepregister.geometry.transform import DisplacementField, Transform
from deepregister.preparation import prepare
from deepregister.rigid.stages import refine_affine, refine_rigid
from deepregister.rigid.start import find_start
from deepregister.rigid.verdict import judge
from engine.rigid.phantoms import SLICE, VOLUME, head, motion

POSE = motion((20, -35, 10), (5, 0, -8))
PAIR = prepare(head(), head(pose=POSE, modality="pd"))


def test_the_true_pose_is_a_match():
    verdict = judge(PAIR, Transform.from_matrix(POSE))
    assert verdict.succeeded is True and verdict.score > 0.3


def test_images_that_do_not_overlap_are_told_so():
    verdict = judge(PAIR, Transform.from_matrix(motion(shift_mm=(500, 0, 0))))
    assert verdict.succeeded is False and "do not overlap" in verdict.message


@pytest.mark.parametrize("grid", [VOLUME, SLICE], ids=["volume", "slice"])
def test_the_best_pose_against_something_else_is_a_failure(grid):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 3)
    pair = prepare(head(grid), Image(blobs, grid))
    found = refine_affine(pair, refine_rigid(pair, find_start(pair)))
    verdict = judge(pair, Transform.from_matrix(found))
    assert not verdict.succeeded and "same part of the body" in verdict.message


def test_a_field_that_holds_the_linear_part_is_a_match():
    field = Transform.from_matrix(POSE).displacements(VOLUME)
    assert judge(PAIR, Transform((field,))).succeeded


def test_a_deformation_that_spoils_the_match_is_a_failure():
    noise = np.random.default_rng(0).normal(size=(3, *VOLUME.shape))
    vectors_mm = 150 * ndimage.gaussian_filter(noise, (0, 2, 2, 2))
    spoiled = Transform((DisplacementField(vectors_mm.astype(np.float32), VOLUME),))
    verdict = judge(PAIR, spoiled.then(Transform.from_matrix(POSE)))
    assert not verdict.succeeded and "spoiled" in verdict.message
