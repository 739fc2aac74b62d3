import numpy as np
import pytest
import torch
from scipy import ndimage

from deepregister import primitives
from deepregister.geometry.grid import affine_matrix
from deepregister.primitives.dispatch import reference_only
from deepregister.refinement.descent import advance, force
from deepregister.refinement.regularity import squared_strain
from deepregister.refinement.unfolding import least_determinants
from deepregister.similarity import MEASURES
from engine.helpers import rotation

SHAPES = [(9, 17, 23), (1, 20, 31), (2, 3, 70), (30, 2, 2)]
INDEX_MAP = affine_matrix(0.9 * rotation(10, -20, 5), [0.13, -2, 3])


def random(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def smooth_field(shape, peak=1.0):
    field = primitives.blur(random(3, *shape, seed=1) - 0.5, 2.0)
    return peak * field / field.abs().max()


def positions(shape):
    return (random(3000, 3, seed=2) * 1.4 - 0.2) * torch.tensor(shape)


def advanced(shape):
    velocity = random(3, *shape, seed=3)
    moved = advance(smooth_field(shape), velocity, random(3, *shape), (0.1, 0.5, 2.0), 0.6, 0.5)
    return torch.cat([moved, velocity])


def descent_of(name):
    def run(shape):
        measure = MEASURES[name](random(1, *shape), random(1, *shape, seed=4), (0.5, 1.0, 1.3))
        return measure.descent(random(1, *shape, seed=5))

    return run


KERNELS = {
    "sample": lambda s: primitives.sample(random(2, *s), positions(s)),
    "warp": lambda s: primitives.warp(random(2, 8, 9, 10), INDEX_MAP, s, smooth_field(s)),
    "warp, filled": lambda s: primitives.warp(random(2, *s), INDEX_MAP, (7, 8, 9), fill=-1.0),
    "narrow blur": lambda s: primitives.blur(random(2, *s), (0.0, 0.5, 0.8)),
    "wide blur": lambda s: primitives.blur(random(2, *s), (1.2, 4.0, 2.1)),
    "shrink": lambda s: primitives.resize(random(2, *s), [n // 3 + 1 for n in s]),
    "enlarge": lambda s: primitives.resize(random(2, *s), [2 * n - 1 for n in s], cubic=True),
    "gradient": lambda s: primitives.spatial_gradient(random(2, *s)),
    "determinant": lambda s: primitives.jacobian_determinant(random(3, *s)),
    "force": lambda s: force(random(2, *s), random(2, *s, seed=1)),
    "advance": advanced,
    "strain": lambda s: squared_strain(random(3, *s), (3.0, 1.0, 0.7)),
    "cell determinants": lambda s: least_determinants(random(3, *s), torch.ones(s, dtype=bool)),
    "local NCC": descent_of("local_ncc"),
    "mutual information": descent_of("mutual_information"),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_equals_its_torch_reference(name, shape):
    with reference_only():
        expected = KERNELS[name](shape)
    tolerance = 1e-4 * float(expected.abs().max())
    torch.testing.assert_close(KERNELS[name](shape), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_both_inversions_find_the_starting_points(shape):
    field, starts = smooth_field(shape, 1.5), positions(shape)
    targets = starts + primitives.sample(field, starts).T
    with reference_only():
        by_torch = primitives.invert_displacement(field, targets)
    for found in (by_torch, primitives.invert_displacement(field, targets)):
        torch.testing.assert_close(found, starts, rtol=0, atol=0.01)


def test_sampling_agrees_with_scipy():
    volume, points = random(1, *SHAPES[0]), positions(SHAPES[0])
    expected = ndimage.map_coordinates(volume[0], points.T, order=1, mode="nearest")
    np.testing.assert_allclose(primitives.sample(volume, points)[0], expected, atol=1e-5)


def test_positions_that_are_not_numbers_stay_inside_the_volume():
    points = torch.tensor([[np.nan, np.inf, -np.inf]])
    volume = random(1, 3, 4, 5)
    assert primitives.sample(volume, points).item() == pytest.approx(volume[0, 0, 3, 0].item())


def test_blur_agrees_with_scipy():
    volume = random(1, *SHAPES[0])
    expected = ndimage.gaussian_filter(volume[0], 1.6, truncate=2.5)
    np.testing.assert_allclose(primitives.blur(volume, 1.6)[0], expected, atol=1e-5)


def test_shrinking_removes_stripes_that_would_alias():
    stripes = (torch.arange(48) % 2).float().expand(1, 4, 4, 48)
    assert primitives.resize(stripes, (4, 4, 16))[..., 1:-1].sub(0.5).abs().max() < 0.06


def test_a_uniform_stretch_has_its_volume_ratio():
    field = torch.from_numpy(np.indices((4, 5, 6)) * np.reshape([0.5, -0.2, 1], (3, 1, 1, 1)))
    np.testing.assert_allclose(primitives.jacobian_determinant(field.float()), 2.4, rtol=1e-5)


def test_gradients_flow_through_a_warp():
    ramp = torch.arange(6.0).expand(1, 6, 6, 6) * 2
    field = torch.full((3, 6, 6, 6), 0.25, requires_grad=True)
    primitives.warp(ramp, np.eye(4), (6, 6, 6), field).sum().backward()
    np.testing.assert_allclose(field.grad[:, 2, 2, 2], [0, 0, 2], atol=1e-5)
