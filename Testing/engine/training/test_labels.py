import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from deepregister import InputError, register
from deepregister.files.images import write_image
from deepregister.files.labels import LabelMap, Segment, write_labels
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.geometry.transform import Transform
from deepregister.networks.model import load_model
from deepregister.preparation import prepare
from deepregister.training.api import train_registration
from deepregister.training.example import EXAMPLE_GRID, EXAMPLE_SETTINGS, example_scan
from deepregister.training.labels import Labels, mean_dice
from deepregister.training.pyramid import PyramidTask

CPU = torch.device("cpu")
STIFF = replace(
    EXAMPLE_SETTINGS, spacing_mm=4.0, width=0.5, steps=300, smoothness=3.0, augment=False
)


def scan_with_a_spot(center_mm):
    """The same body in every scan, and a small labelled spot that hardly counts as intensity."""
    inside = np.linalg.norm(EXAMPLE_GRID.points_mm() - center_mm, axis=-1) < 10
    voxels = example_scan(np.zeros(3)).voxels - 30 * inside.astype(np.float32)
    return Image(voxels, EXAMPLE_GRID), Image(inside.astype(np.uint8), EXAMPLE_GRID)


def test_labels_teach_what_a_stiff_similarity_does_not_though_some_scans_have_none(tmp_path):
    for index, center_mm in enumerate(np.random.default_rng(0).uniform(-5, 5, (20, 3))):
        image, labels = scan_with_a_spot(center_mm)
        write_image(image, tmp_path / "images" / f"{index}.nrrd")
        if index > 1:
            write_image(labels, tmp_path / "labels" / f"{index}.nrrd")
    (fixed, truth), (moving, labels) = map(scan_with_a_spot, np.array([[3, -3, 0], [-3, 3, 2]]))
    dice = {}
    for weight in (0.0, 20.0):
        settings = replace(STIFF, label_weight=weight)
        train_registration(tmp_path, tmp_path / "model", settings, overwrite=True)
        model = load_model(tmp_path / "model")
        transform = model.register(prepare(fixed, moving), Transform())
        carried = resample(labels, transform, EXAMPLE_GRID, "nearest").voxels
        dice[weight] = 2 * (carried * truth.voxels).sum() / (carried.sum() + truth.voxels.sum())
    assert dice[20.0] > max(0.6, dice[0.0] + 0.1)
    assert "18 of them with labels" in model.card.data
    before, after, no_model = map(float, re.findall(r"\d\.\d+", model.card.validation)[-3:])
    assert before + 0.1 < after
    assert model.outdoes_refinement == (after > no_model)


@pytest.mark.parametrize(("rival_dice", "last"), [(0.1, "network"), (0.99, "deformable")])
def test_a_model_is_refined_unless_it_does_better_alone(tmp_path, monkeypatch, rival_dice, last):
    monkeypatch.setattr(PyramidTask, "_dice_without_model", rival_dice)
    for index, center_mm in enumerate(np.random.default_rng(0).uniform(-5, 5, (6, 3))):
        image, labels = scan_with_a_spot(center_mm)
        write_image(image, tmp_path / "images" / f"{index}.nrrd")
        write_image(labels, tmp_path / "labels" / f"{index}.nrrd")
    train_registration(tmp_path, tmp_path / "model", replace(STIFF, steps=1))
    outcome = register(tmp_path / "images/0.nrrd", image, model=tmp_path / "model").outcome
    assert outcome.stages[-1].name == last
    assert any("not refined" in note for note in outcome.notes) == (last == "network")


def test_segments_are_matched_by_name_whatever_their_values_and_extent(tmp_path):
    grid, voxels = Grid.axis_aligned((2, 2, 4)), np.zeros((2, 2, 4), np.uint8)
    voxels[..., 1], voxels[..., 2:] = 1, 2
    first = LabelMap((Image(voxels, grid),), (Segment(1, 0, "Liver"), Segment(2, 0, "tumour")))
    cropped = Image(3 - voxels[..., 1:3], grid.region((0, 0, 1), (2, 2, 2)))
    second = LabelMap((cropped,), (Segment(1, 0, "Tumour"), Segment(2, 0, "liver")))
    write_labels(first, tmp_path / "a.seg.nrrd")
    write_labels(second, tmp_path / "b.seg.nrrd")
    a, b = (Labels.read(tmp_path / name, grid) for name in ("a.seg.nrrd", "b.seg.nrrd"))
    assert torch.equal(a.masks(["liver"], CPU), b.masks(["liver"], CPU))
    assert mean_dice(a, b, b.numbers.long()) == pytest.approx((1 + 2 / 3) / 2)
    with pytest.raises(InputError, match="no label within its scan"):
        Labels.read(tmp_path / "a.seg.nrrd", Grid.axis_aligned((2, 2, 4), 1.0, 50.0))
