import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.networks import gradients
from deepregister.networks.architectures import Architecture
from deepregister.networks.flows import AffineFlow, Lattice
from deepregister.networks.pyramid import Matcher
from deepregister.primitives import sample
from engine.mock_gpu import CUDA, MockGpu

CPU = torch.device("cpu")


def network(head_deviation=1.0, affine_head=True, strides=((2, 2, 2), (2, 2, 2))):
    """Heads that are not zero, as after training."""
    torch.manual_seed(0)
    built = Architecture("pyramid", 0.25, affine_head, strides).build(CPU).requires_grad_(False)
    for matcher in (layer for layer in built.modules() if isinstance(layer, Matcher)):
        matcher.head.weight.normal_(0, head_deviation)
    return built


def voxels_of(shape):
    return Lattice(shape, (1, 1, 1), CPU).points


def assert_same_gradients(function, reference, *inputs):
    results = []
    for each in (function, reference):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        values = each(*leaves)
        weights = torch.randn(values.shape, generator=torch.manual_seed(1))
        results.append((values, *torch.autograd.grad(values, leaves, weights)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 6, 7), (3, 1, 1)])
def test_the_analytic_gradients_of_sampling_are_torchs(shape):
    torch.manual_seed(0)
    points = (1.4 * torch.rand(2500, 3) - 0.2) * torch.tensor(shape)
    assert_same_gradients(gradients.sampled, sample, torch.rand(3, *shape), points)


def test_the_analytic_gradients_of_matching_are_torchs():
    shifts = np.array([1, 6, 31])
    assert_same_gradients(
        lambda pair: gradients._Compare.apply(pair, shifts),
        lambda pair: gradients.compare_shifted(pair, shifts),
        torch.randn(2, 5, 100),
    )


def test_a_match_shows_in_the_channel_of_its_direction():
    fixed, moving = torch.zeros(2, 2, 3, 4, 5)
    fixed[:, 1, 1, 2], moving[:, 1, 2, 1] = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0])
    expected = torch.zeros(13, 3, 4, 5)
    expected[gradients.NEIGHBOURS.index((0, 1, -1)), 1, 1, 2] = 11
    assert torch.equal(gradients.matches(fixed, moving), expected)
    assert torch.equal(gradients.matches(moving, fixed), -expected)


def test_the_affine_fit_ignores_points_without_weight():
    lattice, weights = Lattice((5, 5, 5), (1, 2, 4), CPU), torch.full((5, 5, 5), 0.01)
    rates = torch.tensor([[0.1, 0, 0.02, 1], [0, -0.1, 0.05, 0], [0.2, 0.1, 0, -2]])
    moves = (lattice.points - torch.tensor([2, 4, 8])) @ rates[:, :3].T + rates[:, 3]
    velocity = (moves / lattice.scale).T.reshape(3, 5, 5, 5)
    velocity[:, 2], weights[2] = 50, 0
    fitted = AffineFlow.fitted(velocity, weights, lattice)
    torch.testing.assert_close(fitted.rates, rates, rtol=0.03, atol=1e-5)


def test_an_untrained_network_is_the_identity_and_so_is_any_on_equal_images():
    images, voxels = torch.rand(1, 2, 9, 10, 11), voxels_of((9, 10, 11))
    for (prediction,) in (network(0.0)(images), network()(images[:, [0, 0]])):
        torch.testing.assert_close(prediction.map_voxels(voxels), voxels, atol=1e-4, rtol=0)


def test_no_weights_can_fold_the_map_even_between_voxels():
    shape = (13, 17, 13)
    (prediction,) = network(100.0)(torch.rand(1, 2, *shape))
    points = (torch.rand(50_000, 3) * (torch.tensor(shape) + 2) - 1).requires_grad_()
    assert (prediction.deform_voxels(points) - points).abs().max() > 5
    mapped = prediction.map_voxels(points)
    rows = [torch.autograd.grad(axis.sum(), points, retain_graph=True)[0] for axis in mapped.T]
    assert torch.stack(rows, dim=1).double().det().min() > 0


@pytest.mark.parametrize("shape", [(9, 12, 10), (4, 4, 4), (3, 30, 5)])
def test_the_exported_transform_equals_the_networks_own_map(shape):
    axes = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix() * [2.5, -1.0, 1.5]
    grid = Grid(shape, affine_matrix(axes, [30, -80, 12]))
    (prediction,) = network(strides=[(1, 2, 2), (2, 2, 2), (2, 2, 2)])(torch.rand(1, 2, *shape))
    voxels = prediction.flows[0].lattice.points
    mapped = prediction.map_voxels(voxels)
    assert (mapped - voxels).abs().max() > 0.3
    points_mm = prediction.to_transform(grid).map_points(grid.to_world(voxels))
    np.testing.assert_allclose(points_mm, grid.to_world(mapped), atol=1e-3)


def test_without_the_affine_head_only_the_deformation_moves():
    (prediction,) = network(affine_head=False)(torch.rand(1, 2, 9, 9, 9))
    voxels = voxels_of((9, 9, 9))
    assert torch.equal(prediction.map_voxels(voxels), prediction.deform_voxels(voxels))
    assert (prediction.map_voxels(voxels) - voxels).abs().max() > 0.1


def test_a_slice_stays_in_its_plane():
    (prediction,) = network(strides=[(1, 2, 2)] * 2)(torch.rand(1, 2, 1, 13, 13))
    moves = prediction.map_voxels(voxels_of((1, 13, 13))) - voxels_of((1, 13, 13))
    assert not moves[:, 0].any()
    assert moves.abs().max() > 0.1


def test_a_gpu_computes_the_same_map():
    built, images, voxels = network(0.3), torch.rand(2, 2, 9, 9, 9), voxels_of((9, 9, 9))
    expected = built(images)[1].map_voxels(voxels)
    with MockGpu():
        weights = {name: tensor.to(CUDA) for name, tensor in built.state_dict().items()}
        predictions = torch.func.functional_call(built, weights, (images.to(CUDA),))
        mapped = predictions[1].map_voxels(voxels.to(CUDA)).cpu()
    torch.testing.assert_close(mapped, expected, atol=1e-3, rtol=0)
