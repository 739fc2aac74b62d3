from dataclasses import replace

import numpy as np
import pytest
import torch

import deepregister
from deepregister.atlas.api import segment, train_atlas
from deepregister.atlas.example import EXAMPLE_SETTINGS, SEGMENTS, example_case
from deepregister.atlas.placement import MIRROR
from deepregister.atlas.planning import Planner
from deepregister.atlas.settings import AtlasSettings
from deepregister.cli import main
from deepregister.errors import InputError
from deepregister.files.labels import Segment
from deepregister.geometry.grid import Grid
from deepregister.networks.archive import read_archive
from deepregister.networks.card import read_card
from deepregister.training.memory import Memory
from engine.atlas.scans import dice, examples, moved

BRIEF = replace(EXAMPLE_SETTINGS, steps=8)


def test_left_and_right_are_learnt_from_one_side(tmp_path):
    data = examples(4, 1)
    data[2:] = [(moved(example_case(number), MIRROR)[0], None) for number in (2, 3)]
    train_atlas(data, tmp_path / "m", replace(EXAMPLE_SETTINGS, mirror=True))
    for side in (np.eye(4), MIRROR):
        scan, truth = moved(example_case(20), side)
        assert dice(segment(scan, tmp_path / "m").labels, truth) > 0.7


@pytest.mark.parametrize("recipe", ["ours", "published"])
def test_slices(tmp_path, recipe):
    grid = Grid.axis_aligned((1, 24, 24), 2.5, (-29, -29, 0))
    train_atlas(examples(3, 1, grid=grid), tmp_path / "m", replace(BRIEF, recipe=recipe))
    assert segment(example_case(9, grid)[0], tmp_path / "m").labels.grid.matches(grid)
    with pytest.raises(InputError, match="is a volume, but the labelled scans are slices"):
        segment(example_case(9)[0], tmp_path / "m")


@pytest.mark.parametrize("method", ["separate", "semi", "deepatlas"])
def test_the_papers_methods_from_the_shell(cohort, tmp_path, method):
    options = f"--recipe published --method {method} --steps 9 --width 0.25".split()
    assert main(["train", "atlas", str(cohort), "-o", str(tmp_path / "m"), *options]) == 0
    assert read_card(tmp_path / "m").training.startswith(method)
    scans = (example_case(number)[0] for number in (8, 9))
    assert deepregister.register(*scans, model=tmp_path / "m", refine=False).succeeded


def test_training_on_keeps_what_was_learnt_and_adds_segments(model, tmp_path):
    data = examples(3, 2)
    scan, labels = data[1]
    labels.layers[0].voxels[:2, :2, :2] = 3 + 7
    data[1] = scan, replace(labels, segments=(*SEGMENTS, Segment(10, 0, "Corner")))
    train_atlas(data, tmp_path / "m", AtlasSettings(steps=4), start_from=model)
    scan, truth = example_case(20)
    result = segment(scan, tmp_path / "m")
    assert list(result.volumes_ml) == ["Core", "Lobe", "Corner"]
    assert dice(result.labels, truth) > 0.8
    assert len(segment(scan, model).volumes_ml) == 2
    assert read_card(tmp_path / "m").data.endswith("then 3 scans, 2 of them with labels")


def test_a_stopped_run_keeps_its_model_and_resumes(cohort, tmp_path):
    updates, output = [], tmp_path / "m"
    asked = iter(range(1000))
    summary = train_atlas(
        cohort,
        output,
        EXAMPLE_SETTINGS,
        on_update=updates.append,
        should_stop=lambda: next(asked) > 35,
    )
    assert (summary["ending"], summary["model"]) == ("stopped", str(output))
    assert updates[0]["stage"] == "reading"
    assert updates[-1]["validation_loss"] == summary["best_loss"]
    assert "No scan is held out" in (tmp_path / "m.html").read_text("utf-8")
    with pytest.raises(InputError, match="exists already"):
        train_atlas(cohort, output, BRIEF)
    with pytest.raises(InputError, match=r"width is 0\.25, and cannot become 2"):
        train_atlas(cohort, output, replace(BRIEF, width=2), resume=True)
    assert train_atlas(cohort, output, BRIEF, resume=True)["ending"] == "steps"


def test_stopping_while_reading_writes_nothing(cohort, tmp_path):
    assert train_atlas(cohort, tmp_path / "m", should_stop=lambda: True)["model"] is None
    assert not list(tmp_path.iterdir())


def test_the_model_names_no_file(cohort, model):
    text = str(read_archive(model, "model").description)
    assert cohort.name not in text
    assert "scan0" not in text


def test_data_without_labels_is_refused(cohort, tmp_path):
    with pytest.raises(InputError, match="no scan has labels"):
        train_atlas(cohort / "images", tmp_path / "m")


def test_large_scans_are_trained_in_patches_within_the_memory():
    brain = Grid.axis_aligned((256, 256, 256))
    planner = Planner(AtlasSettings(), torch.device("cpu"), Memory(4e9), brain)
    layout = planner.layout(None, 0.2, scans=200, classes=140)
    assert np.prod(layout.patch) < 50_000
    assert 200 * 10 * brain.coarsened(layout.spacing_mm).voxel_count < 4e9
    with pytest.raises(InputError, match="spacing_mm 1 needs more memory"):
        replace(planner, settings=AtlasSettings(spacing_mm=1)).layout(None, 0.2, 200, 140)
