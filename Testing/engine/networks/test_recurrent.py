"""The recurrent network, with random weights and as the bundled model."""

import numpy as np
import pytest
import torch

import deepregister
from deepregister.files.images import image_to_sitk
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.geometry.volume import Pair, Volume
from deepregister.networks.architectures import Architecture
from deepregister.networks.archive import bundled_models, model_file
from deepregister.networks.model import load_model
from deepregister.preparation import prepare
from engine.mock_gpu import CUDA, MockGpu
from engine.textures import inner_points, mean_error_mm, scans, wave

GRID = Grid.axis_aligned((40, 48, 56), 2.0, (-55, -47, -39))
STILL = Transform.from_matrix(np.eye(4))


def random_network():
    torch.manual_seed(0)
    network = Architecture("recurrent", 0.5, False).build("cpu").requires_grad_(False)
    network.stepper.head.weight.normal_(0, 0.1)
    return network


def test_swapping_the_images_negates_the_step():
    stepper, (a, b) = random_network().stepper, torch.randn(2, 5, 6, 7, 8)
    weight, roughness, aspect = torch.rand(1, 5, 6, 7), torch.randn(3, 5, 6, 7), torch.rand(3)
    step = stepper(a, b, weight, roughness, aspect)
    assert step.abs().max() > 0.1
    torch.testing.assert_close(stepper(b, a, weight, -roughness, aspect), -step)


def test_a_gpu_computes_the_same_field():
    network, grid = random_network(), Grid.axis_aligned((12, 14, 16))
    images = torch.rand(2, 1, *grid.shape)
    expected = network.register(Pair(*(Volume(each, grid) for each in images)), STILL)
    with MockGpu():
        for module in network.modules():
            for name, weights in list(module._parameters.items()):
                module._parameters[name] = weights if weights is None else weights.to(CUDA)
        found = network.register(Pair(*(Volume(each.to(CUDA), grid) for each in images)), STILL)
    assert np.abs(expected.steps[0].vectors_mm).max() > 0.05
    np.testing.assert_allclose(found.steps[0].vectors_mm, expected.steps[0].vectors_mm, atol=1e-3)


def test_the_general_model_is_bundled_and_small():
    assert "general" in bundled_models()
    assert model_file("general").stat().st_size < 5e6
    assert "Apache-2.0" in load_model("general").card.describe()


@pytest.mark.parametrize(
    ("grid", "contrast", "most_mm"),
    [
        (GRID, lambda values: values, 0.6),
        (Grid.axis_aligned((10, 64, 72), (8.0, 1.5, 1.5), (-54, -47, -36)), np.sqrt, 2.5),
        (Grid.axis_aligned((1, 96, 112), 1.0, (-55, -47, 0)), lambda values: values, 0.6),
    ],
    ids=["alike", "thick slices", "one slice"],
)
def test_the_general_model_finds_a_known_bend(grid, contrast, most_mm):
    def truth(points_mm):
        return wave(points_mm, flat=grid.is_flat)

    fixed, moving = scans(grid, grid, truth, contrast)
    images = image_to_sitk(fixed), image_to_sitk(moving)
    result = deepregister.register(*images, model="general", network_only=True)
    points_mm = inner_points(fixed)
    assert mean_error_mm(STILL, points_mm, truth) > 3.5
    assert mean_error_mm(result.transform, points_mm, truth) < most_mm


def test_the_general_model_leaves_equal_images_in_place():
    image, _ = scans(GRID, GRID)
    found = load_model("general").register(prepare(image, image), STILL)
    assert np.abs(found.steps[0].vectors_mm).max() < 0.02


def test_what_a_mask_hides_does_not_pull():
    fixed, _ = scans(GRID, GRID)
    voxels, mask = fixed.voxels.copy(), np.ones(GRID.shape, np.uint8)
    voxels[..., 36:], mask[..., 30:] = np.roll(voxels, 3, axis=1)[..., 36:], 0
    model, point_mm = load_model("general"), GRID.to_world([20, 24, 42])
    free, masked = (
        model.register(prepare(fixed, Image(voxels, GRID), each), STILL).map_points(point_mm)
        for each in (None, Image(mask, GRID))
    )
    assert np.linalg.norm(free - point_mm) > 4
    assert np.linalg.norm(masked - point_mm) < 1.5


def test_it_is_skipped_for_two_modalities():
    pair = scans(GRID, GRID, contrast=lambda values: np.where(values > 0.05, 1.1 - values, 0))
    result = deepregister.register(*pair, model="general", refine=False)
    assert result.transform.is_linear
    assert "two modalities" in result.outcome.notes[0]
