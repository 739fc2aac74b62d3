"""DeepAtlas as published: its terms, and which network learns in which case."""

import copy
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from deepregister.atlas.cases import CaseReader
from deepregister.atlas.example import EXAMPLE_SETTINGS
from deepregister.atlas.losses import (
    PairLosses,
    Warp,
    bending_energy,
    completed,
    dice_loss,
    log_chances,
)
from deepregister.atlas.settings import AtlasSettings
from deepregister.atlas.stages import Lesson, plan_stages
from deepregister.atlas.structures import Structures
from deepregister.atlas.training import lessons_for, new_model
from deepregister.atlas.views import Patch
from engine.atlas.scans import examples

PUBLISHED = replace(EXAMPLE_SETTINGS, recipe="published")
PAIRS = {"both": (0, 1), "target only": (0, 2), "moving only": (2, 0), "neither": (2, 3)}


@pytest.fixture(scope="module")
def untrained():
    torch.manual_seed(0)
    reader = CaseReader(examples(4, 2), Structures(), lambda *_: None)
    model, cases = new_model(reader, PUBLISHED, torch.device("cpu"))
    torch.nn.init.normal_(model.registration.network.head.weight, std=0.5)
    return model, cases


@pytest.fixture
def lessons(untrained):
    lessons = lessons_for(*untrained, PUBLISHED)
    lessons.begin(plan_stages(PUBLISHED, 2, 20, trained=False)[-1])
    return lessons


def view_of(lessons, case):
    fixed, moving = (lessons.viewer.cases[index] for index in PAIRS[case])
    return lessons.viewer.pair(fixed, moving, np.random.default_rng(0), close=True)


def learning(lessons, loss):
    if loss.requires_grad:
        loss.backward()
    return {
        name
        for name in ("registration", "segmentation")
        for network in (getattr(lessons, name).network, getattr(lessons, name).averaged)
        if any(each.grad is not None and each.grad.any() for each in network.parameters())
    }


def test_dice_is_soft_unsquared_and_weighs_classes_alike():
    first = torch.tensor([[1.0, 1, 1, 0.5], [0, 0, 0, 0.5]])
    second = torch.tensor([[1.0, 1, 1, 0], [0, 0, 0, 1]])
    assert float(dice_loss(first, second)) == pytest.approx(1 - (6 / 6.5 + 1 / 1.5) / 2, abs=1e-5)


@pytest.mark.parametrize("step", [1, 2])
def test_bending_is_the_hessians_squared_norm_in_voxels(step):
    z, y, x = torch.meshgrid(*[step * torch.arange(5.0)] * 3, indexing="ij")
    assert bending_energy(torch.stack([2 * x + 1, y - z, x]), [step] * 3) == 0
    curved = torch.stack([x * x, 3 * y * z, 0 * x])  # one entry of 2, and two of 3
    assert float(bending_energy(curved, [step] * 3)) == pytest.approx(4 + 18)


@pytest.mark.parametrize("case", PAIRS)
@pytest.mark.parametrize(("anatomy", "supervised"), [(3, 0), (0, 3)])
def test_which_term_teaches_the_segmentation(lessons, case, anatomy, supervised):
    losses = PairLosses(replace(PUBLISHED, anatomy_weight=anatomy, supervised_weight=supervised))
    networks = lessons.registration.network, lessons.segmentation.network
    silent = case == "neither" or (case == "both" and not supervised)
    loss = losses.segmentation(*networks, view_of(lessons, case))
    assert learning(lessons, loss) == (set() if silent else {"segmentation"})


@pytest.mark.parametrize("case", PAIRS)
def test_the_segmentation_loss_follows_the_papers_table(lessons, case):
    registration, segmentation = lessons.registration.averaged, lessons.segmentation.averaged
    view = view_of(lessons, case)
    s_t, s_m = view.fixed.labels, view.moving.labels
    f_t, f_m = log_chances(segmentation, [view.fixed, view.moving]).exp().unbind(1)
    warp = Warp.predicted(registration, view)
    table = {
        "moving only": (s_m, f_t, f_m, s_m),
        "target only": (f_m, s_t, f_t, s_t),
        "both": (s_m, s_t, f_m, s_m),
    }
    expected = 0
    if case in table:
        source, target, found, truth = table[case]
        anatomy = dice_loss(warp.carried(source) * warp.known, target * warp.known)
        expected = 2 * anatomy + 5 * dice_loss(found, truth)
    losses = PairLosses(replace(PUBLISHED, anatomy_weight=2, supervised_weight=5))
    found = losses.segmentation(registration, segmentation, view)
    assert float(found) == pytest.approx(float(expected), abs=1e-3)


@pytest.mark.parametrize("case", PAIRS)
def test_only_the_registration_learns_from_its_loss(lessons, case):
    view, losses = view_of(lessons, case), PairLosses(PUBLISHED)
    alone, helped = (
        losses.registration(lessons.registration.network, helper, view, lessons.random)
        for helper in (None, lessons.segmentation.network)
    )
    assert (helped > alone) == (case != "both")  # the overlap counts once labels are supplied
    assert learning(lessons, helped) == {"registration"}


@pytest.mark.parametrize("lesson", Lesson)
def test_the_other_network_is_frozen_with_its_statistics(lessons, lesson):
    networks = {
        (name, role): getattr(getattr(lessons, name), role)
        for name in ("registration", "segmentation")
        for role in ("network", "averaged")
    }
    before = {key: copy.deepcopy(network.state_dict()) for key, network in networks.items()}
    lessons.take(lesson, plan_stages(PUBLISHED, 2, 20, trained=False)[-1], 0.0)
    assert any("running_mean" in name for name in before["segmentation", "network"])
    for key, network in networks.items():
        same = all(map(torch.equal, before[key].values(), network.state_dict().values()))
        assert same == ((key[0] == "segmentation") != lesson.trains_segmentation)


def test_every_pair_for_the_segmentation_has_a_label(lessons):
    lessons.labelled[1:] = []
    lessons.unlabelled *= 100
    pairs = [lessons.draw_pair(needs_labels=True) for _ in range(100)]
    cases = Counter((bool(fixed.outlines), bool(moving.outlines)) for fixed, moving in pairs)
    assert cases.keys() == {(True, False), (False, True)}


def test_the_published_schedule():
    def names(method, labelled):
        settings = AtlasSettings(recipe="published", method=method)
        return [stage.name for stage in plan_stages(settings, labelled, 20, trained=False)]

    ladder = ["registration alone", "segmentation by registration", "alternating"]
    assert names("auto", 1) == ladder
    assert names("semi", 1) == ladder[:2]
    assert names("separate", 5) == ["registration alone", "segmentation alone"]
    assert names("deepatlas", 5) == [*names("separate", 5), "alternating"]
    last = plan_stages(PUBLISHED, 5, 20, trained=False)[-1]
    assert Counter(lesson.trains_segmentation for lesson in last.lessons) == {False: 20, True: 1}
    assert (last.registration_rate, last.segmentation_rate) == (5e-4, 1e-4)


def test_in_semi_deepatlas_the_partners_stay_as_they_were(lessons):
    stage = plan_stages(replace(PUBLISHED, method="semi"), 2, 20, trained=False)[-1]
    lessons.begin(stage)
    before = copy.deepcopy(lessons.partners)
    for lesson in stage.lessons:
        lessons.take(lesson, stage, 0.0)
    for then, now in zip(before, lessons.partners, strict=True):
        assert all(map(torch.equal, then.state_dict().values(), now.state_dict().values()))


def test_a_structure_that_was_not_outlined_is_not_taught_as_background():
    labels = torch.tensor([[1.0, 0], [0, 1], [0, 0]])
    patch = Patch(None, None, None, labels, torch.tensor([True, True, False]))
    chances = torch.tensor([[0.1, 0.2], [0.5, 0.2], [0.4, 0.6]])
    expected = torch.tensor([[0.2, 0], [0, 1], [0.8, 0]])
    torch.testing.assert_close(completed(patch, chances), expected)
