"""The schedule, the loss's terms, the plan and the settings."""

import re

import numpy as np
import pytest
import torch

from deepregister import InputError
from deepregister.geometry.grid import Grid
from deepregister.machine import group_limits_bytes
from deepregister.networks.published import Prediction
from deepregister.training.losses import regularization
from deepregister.training.memory import Memory
from deepregister.training.muon import orthogonalized
from deepregister.training.planning import Planner
from deepregister.training.schedule import Schedule
from deepregister.training.settings import TrainingSettings
from deepregister.training.state import TrainingState

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
AMPLE, BRAINS = Memory(1e12), [Grid.axis_aligned((180, 220, 180))]


@pytest.mark.parametrize(
    ("losses", "rate_factor", "converged"),
    [
        ([2, 1] + [1] * 49, 1, False),
        ([2, 1] + [1] * 50, 0.1, False),
        ([2, 1] + [1] * 99, 0.1, False),
        ([2, 1] + [1] * 100, 0.1, True),
        ([2] * 61 + [1] * 61, 0.01, False),
    ],
)
def test_the_rate_falls_after_50_epochs_without_gain_and_training_stops_after_100(
    losses, rate_factor, converged
):
    assert Schedule(losses).rate_factor == pytest.approx(rate_factor)
    assert Schedule(losses).converged == converged


def test_a_plateau_lowers_adams_rate_and_keeps_the_best_weights_through_a_checkpoint():
    state, restored = (TrainingState(torch.nn.Linear(1, 1), 1e-3, False) for _ in range(2))
    state.record(None, 1.0)
    best_bias = state.network.bias.item()
    for _ in range(50):
        state.descend(state.network(torch.ones(1)).sum())
        state.record(0.0, 2.0)
    restored.restore(*state.saved())
    for each in (state, restored):
        assert each.optimizers["adam"].param_groups[0]["lr"] == pytest.approx(1e-4)
        assert each.best.bias.item() == best_bias
        assert each.averaged.bias.item() == pytest.approx(best_bias - 0.05, abs=1e-4)


@pytest.mark.parametrize(
    ("term", "expected"),
    [("affine_weight", 0.6 / 12), ("spacing_weight", 0.5 / 3), ("smoothness", 0.5**2 / 3)],
)
def test_each_term_of_the_loss_has_its_known_value(term, expected):
    change, spacings = torch.zeros(3, 4), torch.ones(3, 4, 5, 6)
    change[1, 3], spacings[2] = -0.6, 0.5
    weights = {"affine_weight": 0, "spacing_weight": 0, "smoothness": 0, term: 1}
    value = regularization(Prediction(change, spacings), (5, 1, 2), TrainingSettings(**weights))
    assert value.item() == pytest.approx(expected)


def plan(grids, device=CPU, memory=AMPLE, scans=20, processes=1, **options):
    return Planner(TrainingSettings(**options), device, memory, processes).plan(grids, scans)


def test_the_width_follows_the_device_and_the_time_unless_it_is_given():
    def width(device, **options):
        return plan(BRAINS, device, architecture="published", **options)[0].width

    assert [width(CPU, minutes=minutes) for minutes in (1, 15, 240)] == [0.125, 0.25, 0.5]
    assert width(CUDA, minutes=15) == 1
    assert width(CPU, minutes=1, width=1.0) == 1


def test_the_grid_follows_the_typical_scan_and_never_upsamples_thick_slices():
    grids = [Grid.axis_aligned((8, size, size), (10.0, 1.0, 1.0)) for size in (100, 120, 500)]
    _, given, _ = plan(grids, architecture="published", spacing_mm=4.0)
    assert (given.shape, given.detail_shape) == ((8, 30, 30), (8, 60, 60))
    assert given.spacing_mm == pytest.approx((10, 4, 4))
    short, long = (plan(grids, architecture="published", minutes=m)[1] for m in (15, 240))
    assert short.spacing_mm[1] > 1.5 * long.spacing_mm[1]


def test_a_pyramid_halves_thick_slices_last_and_its_lattices_reach_the_grids_ends():
    grids = [Grid.axis_aligned((9, 100, 100), (10.0, 1.5, 1.5))]
    architecture, preprocessing, _ = plan(grids, spacing_mm=1.5)
    assert architecture.strides == [(1, 2, 2), (1, 2, 2), (1, 2, 2), (2, 2, 2)]
    assert preprocessing.shape == (9, 97, 97)


def test_the_patch_and_the_batch_shrink_to_fit_the_memory():
    def patch_voxels(**options):
        return np.prod(plan(BRAINS, spacing_mm=1.0, **options)[1].patch_shape)

    assert plan(BRAINS, spacing_mm=1.0)[1].patch_shape is None
    assert patch_voxels(memory=Memory(5e9)) > 3 * patch_voxels(memory=Memory(5e9), batch_size=4)
    assert patch_voxels(memory=Memory(5e9)) > patch_voxels(memory=Memory(5e9), scans=60)
    batches = [plan(BRAINS, CUDA, Memory(1e12, gpu), processes=2)[2] for gpu in (1e9, 8e10)]
    assert batches == [2, 8]


def test_the_grid_gets_coarser_where_not_even_the_scans_fit_the_memory():
    with pytest.raises(InputError, match="needs more memory") as refusal:
        plan(BRAINS, memory=Memory(5e8), spacing_mm=1.0)
    advice_mm = float(re.search(r"; (\S+) fits", str(refusal.value))[1])
    assert plan(BRAINS, memory=Memory(5e8), spacing_mm=advice_mm)[1].spacing_mm[0] > 1.4
    with pytest.raises(InputError, match="no grid fits"):
        plan(BRAINS, memory=Memory(1e3))


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muons_step_keeps_a_matrixs_directions_and_evens_their_lengths(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), False)
    uneven = left * torch.logspace(0, -1.5, 8) @ right
    lengths = left.T @ orthogonalized(uneven) @ right.T
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-2, rtol=0)
    assert lengths.diag().tolist() == pytest.approx([1] * 8, abs=0.35)


def test_a_schedulers_memory_limit_is_found_above_the_process_group(tmp_path):
    for name, text in {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/memory.max": "4096\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert group_limits_bytes(tmp_path) == [4096]


@pytest.mark.parametrize(
    "options", [{"minutes": 0}, {"minutes": float("nan")}, {"width": 32.0}, {"seed": -1}]
)
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TrainingSettings(**options)
