import pytest
import torch
from torch.nn import functional

from deepregister.networks.layers import Convolution


@pytest.mark.parametrize("stride", [(1, 1, 1), (1, 2, 2)])
@pytest.mark.parametrize("shape", [(2, 9, 9), (6, 1, 7), (1, 1, 1), (1, 8, 9), (5, 6, 7)])
def test_thin_volumes_get_the_right_values_and_gradients_in_any_precision(shape, stride):
    torch.manual_seed(0)
    layer = Convolution(16, 16, stride=stride).to(memory_format=torch.channels_last_3d)
    features = torch.randn(1, 16, *shape).contiguous(memory_format=torch.channels_last_3d)
    expected = functional.conv3d(features, layer.weight, None, stride, 1)
    with torch.no_grad():
        torch.testing.assert_close(layer(features), expected, atol=1e-4, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(features).float()
    right, found = (
        torch.autograd.grad(each.square().sum(), layer.weight)[0] for each in (expected, mixed)
    )
    assert (found - right).norm() < 0.03 * right.norm()


@pytest.mark.parametrize("shape", [(5, 9, 6), (1, 12, 7), (4, 3, 5)])
@pytest.mark.parametrize("dilation", [1, 2])
def test_a_single_volume_is_convolved_as_in_a_batch(shape, dilation):
    layer, batch = Convolution(4, 5, dilation, bias=True), torch.randn(2, 4, *shape)
    results = []
    for features in (batch[:1], batch):
        features = features.clone().requires_grad_()
        output = layer(features)[0]
        by_features, by_weights = torch.autograd.grad(output.sin().sum(), (features, layer.weight))
        results.append((output, by_features[0], by_weights))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
