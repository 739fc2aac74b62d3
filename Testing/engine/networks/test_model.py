from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation

from deepregister import InputError, __version__
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import DisplacementField, Transform
from deepregister.networks import archive
from deepregister.networks.card import read_card
from deepregister.networks.model import load_model
from deepregister.preparation import prepare
from deepregister.training.api import train_registration
from deepregister.training.example import (
    EXAMPLE_GRID,
    EXAMPLE_SETTINGS,
    example_scan,
    train_example,
)

CENTER_MM, SHIFT_MM = np.array([-1.0, 1.0, 1.5]), np.array([3.0, -3.0, -3.0])
HEADERS = Transform.from_matrix(np.eye(4))  # or the centroids might find the shift


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    return train_example(tmp_path_factory.mktemp("patients"))


@pytest.fixture(scope="module")
def published_file(model_file):
    settings = replace(EXAMPLE_SETTINGS, architecture="published", width=0.125)
    train_registration(model_file.parent, model_file.with_name("published"), settings)
    return model_file.with_name("published")


@pytest.fixture(scope="module", params=["model_file", "published_file"])
def model(request):
    return load_model(request.getfixturevalue(request.param))


def shifted_pair(fixed_grid=EXAMPLE_GRID, moving_grid=EXAMPLE_GRID):
    return example_scan(CENTER_MM, fixed_grid), example_scan(CENTER_MM + SHIFT_MM, moving_grid)


def found_shift_mm(model, fixed, moving, so_far=HEADERS):
    transform = model.register(prepare(fixed, moving), so_far)
    return transform.map_points(CENTER_MM) - CENTER_MM


def moved(image, matrix):
    return Image(image.voxels, Grid(image.grid.shape, matrix @ image.grid.voxel_to_world))


@pytest.mark.parametrize(
    "grid",
    [EXAMPLE_GRID, Grid.axis_aligned((13, 64, 43), (5.0, 1.0, 1.5), (-31.5, -31.5, -30.0))],
    ids=["as trained", "other size and spacing"],
)
def test_the_example_model_finds_a_shift_of_5_mm(model, grid):
    assert np.linalg.norm(found_shift_mm(model, *shifted_pair(grid)) - SHIFT_MM) < 2


def test_the_order_of_a_files_axes_does_not_matter(model):
    fixed, moving = shifted_pair()
    steps = affine_matrix([[0, 1, 0], [0, 0, -1], [1, 0, 0]], [0, 15, 0])
    other = Grid(EXAMPLE_GRID.shape, EXAMPLE_GRID.voxel_to_world @ steps)
    np.testing.assert_allclose(
        found_shift_mm(model, *shifted_pair(other, other)),
        found_shift_mm(model, fixed, moving),
        atol=1e-3,
    )


def test_the_network_goes_on_from_the_transform_so_far(model):
    fixed, moving = shifted_pair()
    pose = affine_matrix(Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix(), [200, -40, 90])
    found_mm = found_shift_mm(model, fixed, moved(moving, pose), Transform.from_matrix(pose))
    expected_mm = CENTER_MM + found_shift_mm(model, fixed, moving)
    np.testing.assert_allclose(CENTER_MM + found_mm, (pose @ [*expected_mm, 1])[:3], atol=1e-2)


def test_the_transform_so_far_may_hold_a_field(model):
    vectors_mm = np.full((3, *EXAMPLE_GRID.shape), 2.0, np.float32)
    field = Transform((DisplacementField(vectors_mm, EXAMPLE_GRID),))
    shift = Transform.from_matrix(affine_matrix(np.eye(3), 2.0))
    np.testing.assert_allclose(
        found_shift_mm(model, *shifted_pair(), field),
        found_shift_mm(model, *shifted_pair(), shift),
        atol=1e-2,
    )


def test_scans_whose_headers_are_far_apart_start_from_their_centroids(model):
    fixed, moving = shifted_pair()
    far = moved(moving, affine_matrix(np.eye(3), 500.0))
    found_mm = found_shift_mm(model, fixed, far, Transform())
    assert np.linalg.norm(found_mm - 500 - SHIFT_MM) < 2


def test_a_model_for_volumes_registers_slices_within_their_plane(model):
    plane = Grid.axis_aligned((1, 32, 32), 2.0, (-31.0, -31.0, 0.0))
    found_mm = found_shift_mm(model, *shifted_pair(plane, plane))
    assert found_mm[2] == pytest.approx(0, abs=1e-6)
    cosine = found_mm[:2] @ SHIFT_MM[:2] / np.linalg.norm(found_mm) / np.linalg.norm(SHIFT_MM[:2])
    assert cosine > 0.8  # only the direction: it has never seen a stack of copies
    assert 1 < np.linalg.norm(found_mm) < 9


@pytest.mark.parametrize("spacing_mm", [0.01, 500.0])
def test_the_networks_grid_is_bounded_for_any_field_of_view(model, spacing_mm):
    max_voxels = model.network.max_voxels
    shape = model.preprocessing.shape_for(Grid.axis_aligned((900, 512, 3), spacing_mm), max_voxels)
    assert min(shape) >= 4
    assert np.prod(shape) <= max_voxels


def test_a_model_is_the_same_after_saving_and_loading(model, tmp_path):
    model.write(tmp_path / "copy é.safetensors")
    copy = load_model(tmp_path / "copy é.safetensors")
    assert (copy.preprocessing, copy.card) == (model.preprocessing, model.card)
    torch.testing.assert_close(copy.network.state_dict(), model.network.state_dict())


def test_a_file_from_before_the_pyramid_gives_the_same_result(published_file, tmp_path):
    stored = archive.read_archive(published_file, "model")
    entry = stored.description["networks"]["registration"]
    del entry["architecture"]["strides"], entry["architecture"]["labels"]
    del entry["preprocessing"]["oversampling"]
    stored.write(tmp_path / "old")
    pair = shifted_pair(Grid.axis_aligned((64, 64, 64), 1.0, -31.5))
    old, new = (found_shift_mm(load_model(f), *pair) for f in (tmp_path / "old", published_file))
    assert old.tolist() == new.tolist()


def test_the_file_has_versions_settings_and_a_card_but_no_names(model_file):
    description = archive.read_archive(model_file, "model").description
    assert (description["format_version"], description["package_version"]) == (1, __version__)
    assert description["settings"]["similarity"] == "ncc"
    assert "Data: 20 scans of 20 subjects" in read_card(model_file).describe()
    for file in model_file.parent.glob("example.*"):
        assert not any(name in file.read_bytes() for name in (b"patients", b"scan0", b".nrrd"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-100],
        lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:],
        lambda data: data.replace(b"0.25", b"0.75"),
        lambda data: b"PK\x03\x04" + data,
    ],
    ids=["empty", "cut short", "one bit", "description", "another format"],
)
def test_a_damaged_file_is_refused(model_file, tmp_path, damage):
    (tmp_path / "model").write_bytes(damage(model_file.read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        load_model(tmp_path / "model")


def test_other_files_are_refused_with_the_reason(model_file, tmp_path, monkeypatch):
    stored = archive.read_archive(model_file, "model")
    classifier = {"networks": {"classifier": {}}, "card": {"task": "classification"}}
    replace(stored, description=classifier).write(tmp_path / "classifier")
    replace(stored, arrays={"x": np.ones(1)}).write(tmp_path / "hollow")
    save_file({"weight": np.ones(3)}, tmp_path / "foreign")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 2)
        stored.write(tmp_path / "newer")
    reasons = {
        tmp_path / "classifier": "is a model for classification, not for registration",
        tmp_path / "hollow": "weights do not fit",
        tmp_path / "foreign": "is not a DeepRegister model",
        tmp_path / "newer": "update to open it",
        tmp_path / "missing": "does not exist",
        tmp_path: "is a folder",
        f"{model_file}.checkpoint": "is a checkpoint, not a model",
    }
    for path, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            load_model(path)
