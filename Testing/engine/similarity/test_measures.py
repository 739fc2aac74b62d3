import numpy as np
import pytest
import torch

from deepregister.geometry.grid import Grid
from deepregister.preparation import prepare
from deepregister.similarity import MEASURES, loss
from deepregister.similarity.modality import share_contrast
from engine.textures import anatomy, scans, wave

GRID = Grid.axis_aligned((24, 28, 32), 3.5, (-54, -47, -40))


def image(shift_mm=0.0):
    return torch.from_numpy(anatomy(GRID.points_mm() + shift_mm)).float()[None]


def other_contrast(values):
    return np.where(values > 0.25, 1.25 - values, 4 * values)


@pytest.mark.parametrize("name", MEASURES)
def test_the_descent_is_the_derivative_of_the_cost(name):
    kind, weight = MEASURES[name], torch.rand(1, *GRID.shape, generator=torch.manual_seed(0))
    measure = kind(kind.features(image()), weight)
    warped = kind.features(0.9 * image(1.5) + 0.03)
    measure.adapt(lambda: warped)
    found = measure.descent(warped)
    (slope,) = torch.autograd.grad(measure.cost(warped.requires_grad_()), warped)
    torch.testing.assert_close(found, -slope * weight.sum(), rtol=0, atol=0.01 * found.abs().max())


@pytest.mark.parametrize("name", MEASURES)
def test_the_loss_grows_with_misalignment(name):
    losses = [loss(name, image()[None], image(shift)[None]) for shift in (0, 1.5, 4)]
    assert losses[0] < losses[1] < losses[2]


@pytest.mark.parametrize("name", ["local_ncc", "mutual_information", "mind"])
def test_inverted_contrast_costs_nothing(name):
    fixed = image()[None]
    assert loss(name, fixed, 1 - fixed) == pytest.approx(loss(name, fixed, fixed).item(), abs=5e-3)


def test_known_values():
    fixed = image()[None]
    assert loss("mse", fixed, fixed + 0.5) == pytest.approx(0.25)
    assert loss("ncc", fixed, 0.3 * fixed + 0.1) == pytest.approx(0, abs=1e-5)
    halves = (torch.arange(32) < 16).float().expand(1, 1, 4, 4, 32)
    assert loss("mutual_information", halves, halves) == pytest.approx(-np.log(2), abs=0.01)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("contrast, same", [(np.sqrt, True), (other_contrast, False)])
def test_the_modality_is_told_despite_misalignment(contrast, same, flat):
    grid = Grid.axis_aligned((1, 96, 112), 1, (-55, -47, 0)) if flat else GRID
    pair = prepare(*scans(grid, grid, lambda p: wave(p, 1.5, flat), contrast))
    assert share_contrast(pair, np.eye(4)) is same
