import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.networks.layers import Convolution
from deepregister.networks.published import Prediction, PublishedNetwork
from deepregister.primitives import sample


def voxels_of(shape):
    return torch.from_numpy(np.indices(shape).reshape(3, -1).T).float()


def restless_network(**options):
    """Heads that are not zero, as after training."""
    torch.manual_seed(0)
    network = PublishedNetwork(0.125, **options).eval()
    for head in filter(None, (network.spacing_head, network.affine_head)):
        torch.nn.init.normal_(head.weight, std=0.05)
    return network.requires_grad_(False)


def test_full_width_merges_290_features_and_has_the_papers_weights():
    network = PublishedNetwork()
    assert network.encode(torch.rand(1, 2, 4, 4, 4)).shape == (1, 290, 4, 4, 4)
    convolutions = [layer for layer in network.modules() if isinstance(layer, Convolution)]
    widths = [layer.out_channels for layer in convolutions]
    assert widths == [32, 64, 128, 32, 32, 128, 64, 32, 32, 32, 3]
    assert sum(layer.weight.numel() for layer in convolutions) == pytest.approx(1.75e6, rel=0.005)


def test_the_encoder_sees_25_voxels_along_each_axis():
    torch.manual_seed(0)
    network = PublishedNetwork().requires_grad_(False)
    for block in network.encoder:
        block.norm = torch.nn.Identity()  # its statistics reach across the whole image
    images = torch.rand(1, 2, 27, 27, 27, requires_grad=True)
    network.encode(images)[0, :, 13, 13, 13].sum().backward()
    seen = images.grad[0].abs().sum(0) > 0
    assert seen[1:26, 1:26, 1:26].all()
    assert seen.sum() == 25**3


def test_an_untrained_network_is_the_identity():
    (prediction,) = PublishedNetwork(0.125)(torch.rand(1, 2, 5, 6, 7))
    assert torch.equal(prediction.map_voxels(voxels_of((5, 6, 7))), voxels_of((5, 6, 7)))


def test_the_grid_is_the_cumulative_sum_of_the_spacings():
    spacings = torch.ones(3, 2, 3, 4)
    spacings[2] = torch.tensor([1.0, 0.5, 1.5, 0.25])
    mapped = Prediction(torch.zeros(3, 4), spacings).map_voxels(voxels_of((2, 3, 4)))
    assert mapped[:4, 2].tolist() == pytest.approx([0.0, 0.5, 2.0, 2.25], abs=1e-6)
    assert torch.equal(mapped[:, :2], voxels_of((2, 3, 4))[:, :2])


def test_the_deformation_applies_to_the_affines_result():
    change, spacings = torch.zeros(3, 4), torch.ones(3, 2, 2, 8)
    change[2, 3], spacings[2] = 0.5, 1.5  # two voxels along, then x -> 1.5 x + 0.5
    mapped = Prediction(change, spacings).map_voxels(torch.tensor([[0.0, 0.0, 1.0]]))
    assert mapped[0, 2].item() == pytest.approx(1.5 * (1 + 2) + 0.5)


def test_the_affine_is_the_one_of_a_spatial_transformer():
    shape, change = (4, 6, 9), 0.1 * torch.randn(3, 4, generator=torch.manual_seed(1))
    theta = (change + torch.eye(4)[:3]).flip(0)[:, [2, 1, 0, 3]]
    normalized = functional.affine_grid(theta[None], [1, 1, *shape], align_corners=False)
    expected = (normalized.flip(-1).reshape(-1, 3) + 1) * torch.tensor(shape) / 2 - 0.5
    mapped = Prediction(change, torch.ones(3, *shape)).map_voxels(voxels_of(shape))
    torch.testing.assert_close(mapped, expected)


def test_the_exported_transform_equals_the_networks_own_warp():
    shape = (9, 12, 10)
    axes = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix() * [2.5, -1.0, 1.5]
    grid = Grid(shape, affine_matrix(axes, [30, -80, 12]))
    images = torch.rand(1, 2, *shape, generator=torch.manual_seed(2))
    (prediction,) = restless_network()(images)
    mapped = prediction.map_voxels(voxels_of(shape))
    own_warp = sample(images[0, 1:], mapped).reshape(shape).numpy()
    assert prediction.affine_change.abs().max() > 0.02
    assert prediction.displacements.abs().max() > 1

    transform = prediction.to_transform(grid)
    points_mm = transform.map_points(grid.points_mm())
    np.testing.assert_allclose(points_mm.reshape(-1, 3), grid.to_world(mapped), atol=1e-4)
    inside = grid.contains(points_mm)
    assert inside.mean() > 0.5
    warped = resample(Image(images[0, 1].numpy(), grid), transform, grid).voxels
    np.testing.assert_allclose(warped[inside], own_warp[inside], atol=1e-4)


def test_without_the_affine_head_only_the_deformation_moves():
    (prediction,) = restless_network(affine_head=False)(torch.rand(1, 2, 6, 6, 6))
    assert not prediction.affine_change.any()
    assert prediction.displacements.abs().max() > 0.1
    assert 0 < prediction.spacings.min() < prediction.spacings.max() < 2


def test_a_slice_stays_in_its_plane():
    (prediction,) = restless_network()(torch.rand(1, 2, 1, 12, 12))
    moves = prediction.map_voxels(voxels_of((1, 12, 12))) - voxels_of((1, 12, 12))
    assert not moves[:, 0].any()
    assert moves.abs().max() > 0.1


def test_the_shortcut_for_slices_equals_the_full_convolution():
    layer, features = Convolution(2, 3, dilation=2), torch.rand(1, 2, 1, 7, 8)
    torch.testing.assert_close(layer(features), torch.nn.Conv3d.forward(layer, features))
