import numpy as np
import pytest

import deepregister
from deepregister.files.images import read_image
from deepregister.geometry.transform import Transform
from deepregister.preparation import prepare
from deepregister.rigid.stages import refine_affine, refine_rigid
from deepregister.rigid.start import find_start
from deepregister.rigid.verdict import judge


def register(fixed, moving):
    pair = prepare(fixed, moving)
    matrix = refine_affine(pair, refine_rigid(pair, find_start(pair)))
    return matrix, judge(pair, Transform.from_matrix(matrix))


@pytest.mark.parametrize("scenario", ["t1-pd", "slices", "cut-before-posing"])
def test_a_random_pose_is_recovered(real_data, scenario, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "Testing" / "benchmarks")
    from rigid_cases import SCENARIOS, SUCCESS_MM

    known = SCENARIOS[scenario](np.random.default_rng(99))
    matrix, verdict = register(known.fixed, known.moving)
    assert known.error_mm(matrix) < SUCCESS_MM and verdict.succeeded


def test_two_frames_of_a_heart_stay_aligned(real_data):
    frames = (read_image(real_data / f"heart-acdc/patient005_{t}.nii.gz") for t in ("ED", "ES"))
    matrix, verdict = register(*frames)
    assert matrix == pytest.approx(np.eye(4)) and verdict.succeeded


def test_a_heart_against_a_head_is_a_failure(real_data):
    names = "head-t1-pd/chris_t1.nii.gz", "heart-acdc/patient005_ED.nii.gz"
    assert not register(*(read_image(real_data / name) for name in names))[1].succeeded


def test_a_lucky_fit_of_a_head_into_a_chest_is_a_failure(real_data):
    names = "brain-oasis/images/1002_SS.nii.gz", "lung-popi/phase20_lowres.nii.gz"
    assert not deepregister.register(
        *(real_data / name for name in names), until="affine"
    ).succeeded
