import numpy as np
import pytest
import torch

from deepregister.primitives import blur
from deepregister.primitives.dispatch import reference_only
from deepregister.rigid.information import Comparison, mutual_information


def problem(shape, reach=1.0):
    """Samples, a smooth target and five poses. A reach over 1 leaves the target."""
    generator = torch.Generator().manual_seed(0)
    target = blur(torch.rand(1, *shape, generator=generator), 1.0)[0]
    points = torch.rand(4, 700, generator=generator) - 0.5
    points[3] = 1
    spans = torch.tensor(shape) - 1.0
    index_map = torch.cat([torch.diag(0.8 * reach * spans), spans[:, None] / 2], dim=1)
    index_maps = index_map + 0.1 * torch.randn(5, 3, 4, generator=generator)
    bins = (6 * (points[2] + 0.5)).long()
    return Comparison(points, bins, target, torch.tensor([0.42, 60.0]), 6, 9), index_maps


@pytest.mark.parametrize("shape", [(9, 12, 10), (1, 20, 17), (2, 8, 8)])
@pytest.mark.parametrize("derivatives", [False, True])
def test_the_kernel_equals_the_torch_expression(shape, derivatives):
    comparison, index_maps = problem(shape, reach=1.6)
    comparison.target[:, :3] = -1e6
    found = mutual_information(comparison, index_maps, derivatives)
    with reference_only():
        expected = mutual_information(comparison, index_maps, derivatives)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


def test_the_gradient_is_that_of_the_score():
    comparison, index_maps = problem((9, 12, 10))
    gradient = mutual_information(comparison, index_maps[:1], True).gradient[0]
    steps = 0.005 * torch.eye(12).view(12, 3, 4)
    above, below = (
        mutual_information(comparison, index_maps[0] + sign * steps, False).score
        for sign in (1, -1)
    )
    torch.testing.assert_close((above - below) / 0.01, gradient, rtol=0.05, atol=1e-3)


def test_two_equal_halves_share_one_bit():
    target = torch.tensor([[[0.0, 0.0, 1.0, 1.0]]])
    bins = torch.arange(20_000) % 2
    points = torch.stack([0 * bins, 0 * bins, 3 * bins, 0 * bins + 1]).float()
    comparison = Comparison(points, bins, target, torch.tensor([0.0, 8.0]), 2, 8)
    score = mutual_information(comparison, torch.eye(4)[None, :3], False).score
    assert score.item() == pytest.approx(np.log(2), abs=0.005)


def test_the_torch_expression_stays_on_its_device_and_never_waits():
    comparison, index_maps = problem((9, 12, 10))
    without_data = Comparison(*(tensor.to("meta") for tensor in comparison[:4]), 6, 9)
    found = mutual_information(without_data, index_maps.to("meta"), True)
    assert found.curvature.is_meta and found.curvature.shape == (5, 12, 12)
