import numpy as np
import pytest
import SimpleITK as sitk

import deepregister
from deepregister.api import load_result
from deepregister.demo import breathing_chest
from deepregister.files.images import image_to_sitk, write_image


@pytest.fixture(scope="module")
def chest():
    return breathing_chest(8)


def test_paths_simpleitk_images_and_our_images_give_the_same_transform(chest, tmp_path):
    write_image(chest.moving, tmp_path / "moving.nrrd")
    stages = []
    first = deepregister.register(
        chest.fixed, chest.moving, until="affine", progress=lambda stage, _: stages.append(stage)
    )
    second = deepregister.register(
        image_to_sitk(chest.fixed), tmp_path / "moving.nrrd", until="affine"
    )
    assert first.succeeded is True
    assert {"fcm", "rigid", "affine"} <= set(stages)
    assert second.transform.to_sitk().GetParameters() == pytest.approx(
        first.transform.to_sitk().GetParameters()
    )
    assert not {"warped", "jacobian"} & set(vars(first))


def test_a_misspelt_option_is_refused(chest):
    with pytest.raises(deepregister.InputError, match="no setting 'untill'"):
        deepregister.register(chest.fixed, chest.moving, untill="rigid")


def test_another_tools_transform_is_measured_in_memory(chest):
    result = load_result(sitk.TranslationTransform(3, (0, 0, 8)), chest.fixed, chest.moving)
    points_mm = chest.fixed_landmarks_mm
    evaluation = result.evaluate(
        fixed_landmarks=points_mm, moving_landmarks=points_mm + np.array([0, 6, 8])
    )
    assert (
        evaluation.landmarks.before.mean_mm,
        evaluation.landmarks.after.mean_mm,
    ) == pytest.approx((10, 6))
    assert result.succeeded is None
    assert np.array_equal(result.warped.voxels[:-1], chest.moving.voxels[1:])


def test_saving_overwrites_neither_a_result_nor_its_own_input(chest, tmp_path):
    load_result(sitk.Transform(), chest.fixed, chest.moving).save(tmp_path)
    again = load_result(sitk.Transform(), chest.fixed, tmp_path / "warped.nii.gz")
    with pytest.raises(deepregister.InputError, match="exists already"):
        again.save(tmp_path)
    with pytest.raises(deepregister.InputError, match="is an input"):
        again.save(tmp_path, overwrite=True)
