import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from deepregister import (
    InputError,
    RegistrationSettings,
    classify_pair,
    train_atlas,
    train_classifier,
    train_registration,
)
from deepregister.atlas.example import EXAMPLE_SETTINGS as ATLAS_SETTINGS
from deepregister.classifier.cohort import read_diagnoses, read_entries
from deepregister.classifier.procedure import Procedure
from deepregister.files.images import write_image
from deepregister.files.tables import read_table
from deepregister.geometry.image import Image
from deepregister.networks.archive import read_archive
from deepregister.training.example import EXAMPLE_SETTINGS
from engine.classifier.hearts import GRID, heart, write_cohort


def each(**cells):
    return lambda rows: [row | cells for row in rows]


def first(**cells):
    return lambda rows: [rows[0] | cells, *rows[1:]]


def test_disease_on_both_sides_of_health_is_found(trained):
    validation = json.loads(json.dumps(trained))["validation"]
    assert validation["auc"]["value"] == 1
    assert validation["balanced_accuracy"] >= 0.95
    rows = read_table(trained["model"] + ".csv", ["case"])
    assert [row.cells["case"] for row in rows] == [f"Doe{number:02}" for number in range(20)]
    probabilities = [float(row.cells["held_out_probability"]) for row in rows]
    assert max(probabilities[:10]) < min(probabilities[10:])


def test_the_model_and_the_report_name_no_patient(trained, hearts):
    with safe_open(trained["model"], "numpy") as file:
        header = str(file.metadata())
    page = Path(trained["report"]).read_text("utf-8")
    for text in (header, page):
        assert "doe0" not in text.lower()
        assert hearts.parent.name not in text
    assert "&lt;b&gt;generated" in page
    assert "0.0,0.0 " in re.search(r'id="roc".*points="(.*?)"', page)[1]  # the perfect corner


def test_shuffled_diagnoses_give_chance(train, changed):
    random = np.random.default_rng(0)

    def shuffled(rows):
        values = random.permutation([row["diseased"] for row in rows])
        return [row | {"diseased": value} for row, value in zip(rows, values, strict=True)]

    results = [train(changed(shuffled))["validation"] for _ in range(4)]
    assert np.mean([each["auc"]["value"] for each in results]) == pytest.approx(0.5, abs=0.15)
    assert all(each["auc"]["low"] < 0.5 for each in results)


@pytest.mark.parametrize("options", [{}, {"method": "published", "lattice": 4, "epochs": 3}])
def test_without_motion_the_labels_give_nothing_away(train, changed, options):
    """The diseased hearts are all larger, so their labels alone would separate the groups."""
    table = changed(lambda rows: [row | {"moving": row["fixed"]} for row in rows])
    summary = train(table, **options)
    assert summary["validation"]["auc"]["value"] == 0.5
    assert "In 20 pairs the regions deform by under" in summary["message"]
    assert "NOT shown to be better than chance" in summary["message"]


def test_the_moving_labels_are_never_read(trained, train, changed):
    summary = train(changed(each(moving_labels="pairs.csv")), folds=5)
    assert summary["validation"] == trained["validation"]


def test_the_published_network_learns_and_is_stored(train, changed):
    summary = train(method="published", lattice=8, epochs=100)
    arrays = read_archive(summary["model"], "model").arrays
    assert arrays["classifier.0.weight"].shape == (8, 3, 3, 3, 3)
    assert arrays["classifier.4.weight"].shape == (100, 8 * 4**3)
    healthy, weak = (
        classify_pair(fixed, moving, summary["model"], fixed_labels=labels).probability
        for fixed, moving, labels in (heart(50, 0.8, 10), heart(51, 0.94, 13))
    )
    assert healthy < 0.5 < weak


def test_slices_without_labels_are_later_registered_as_in_training(tmp_path):
    grid = GRID.region((0, 0, 0), (1, 28, 28))
    table, network = write_cohort(tmp_path, grid), tmp_path / "network"
    train_registration(table, network, replace(EXAMPLE_SETTINGS, steps=1, label_weight=0))
    summary = train_classifier(
        table,
        tmp_path / "model",
        registration=RegistrationSettings(start="headers", stiffness="soft", model=str(network)),
        **{"target": "Group", "healthy": "Normal", "regions": "blocks", "repeats": 1, "folds": 2},
    )
    assert summary["validation"]["auc"]["value"] > 0.9
    network.unlink()
    prediction = classify_pair(*heart(50, 0.94, grid=grid)[:2], summary["model"])
    assert prediction.predicted == "diseased"
    assert prediction.registration.settings.stiffness == "soft"
    assert "network" in [stage.name for stage in prediction.registration.outcome.stages]
    with pytest.raises(InputError, match="trained on single slices, but these are volumes"):
        classify_pair(*heart(50, 0.8)[:2], summary["model"])


def test_the_atlas_that_finds_the_regions_travels_within_the_model(train, changed, tmp_path):
    atlas = tmp_path / "Doe-atlas"
    train_atlas(changed(lambda rows: rows[9:11]), atlas, replace(ATLAS_SETTINGS, steps=10))
    summary = train(changed(each(fixed_labels="")), atlas=atlas)
    assert summary["validation"]["auc"]["value"] > 0.9
    atlas.unlink()
    assert b"Doe-" not in Path(summary["model"]).read_bytes()
    prediction = classify_pair(*heart(50, 0.94, 13)[:2], summary["model"])
    assert (prediction.predicted, len(prediction.regions)) == ("diseased", 2)


def test_a_stopped_run_keeps_its_registrations(hearts, tmp_path, monkeypatch):
    registered, register = [], Procedure.register
    monkeypatch.setattr(Procedure, "register", lambda *a: registered.append(1) or register(*a))
    for count in (2, 3):
        summary = train_classifier(
            hearts,
            tmp_path / "model",
            target="diseased",
            should_stop=lambda count=count: len(registered) >= count,
        )
        assert (summary["ending"], summary["model"]) == ("stopped", None)
        assert len(list(tmp_path.glob("registrations.cache/*"))) == count
    assert [path.name for path in tmp_path.iterdir()] == ["registrations.cache"]


def test_a_pair_that_does_not_match_is_left_out_and_named(trained, train, changed, hearts):
    noise = np.random.default_rng(0).random(GRID.shape, np.float32)
    write_image(Image(noise, GRID), hearts.with_name("noise.nrrd"))
    summary = train(changed(lambda rows: [*rows, rows[0] | {"moving": "noise.nrrd"}]))
    assert "did not match: line 22" in summary["message"]
    with pytest.raises(InputError, match="did not match, which leaves 9 healthy"):
        train(changed(first(moving="noise.nrrd")))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (each(diseased="1"), {}, "0 healthy and 20 diseased patients; a classifier needs both"),
        (lambda rows: rows[1:], {}, "9 healthy and 10 diseased patients, too few to judge"),
        (lambda rows: rows[5:] * 3, {}, "5 healthy and 10 diseased"),
        (first(id="doe01"), {}, "9 healthy"),
        (first(id="Doe19"), {}, "line 21: the same patient .* another diagnosis in line 2"),
        (first(diseased=""), {}, "line 2: diseased is ''; give a diagnosis"),
        (first(group="N/A"), {"target": "group", "healthy": "normal"}, "line 2: group is 'N/A'"),
        (first(diseased="."), {"healthy": "0"}, r"line 2: diseased is '\.'"),
        (first(diseased="#REF!"), {"healthy": "0"}, "line 2: diseased is '#REF!'"),
        (each(), {"target": "group"}, "normal, overactive, weak; say which .* means healthy"),
        (each(), {"target": "group", "healthy": "NOR"}, "no group is nor"),
        (each(healthy="1"), {"target": "healthy"}, "say which"),
        (each(), {"target": "outcome"}, "has no column outcome; it has id, fixed"),
        (each(), {"target": ""}, "needs a target"),
        (first(fixed_labels=""), {}, "line 2: it has no fixed_labels"),
        (first(fixed_mask="Doe00_labels.nrrd"), {}, "line 3: it has no fixed_mask"),
        (first(box="Doe00_labels.nrrd"), {}, "has box, but a classifier takes no corrections"),
        (first(moving="gone.nrrd"), {}, "line 2: moving is gone.nrrd, but"),
        (first(fixed="pairs.csv"), {}, "line 2: .*pairs.csv"),
        (each(), {"folds": 1}, "folds is 1"),
        (each(), {"fold": 3}, "no setting 'fold'"),
    ],
)
def test_refusals(train, changed, change, options, message):
    with pytest.raises(InputError, match=message):
        train(changed(change), **options)


def test_a_misspelt_healthy_diagnosis_shows(train, changed):
    table = changed(lambda rows: [*rows[:-1], rows[-1] | {"group": "Nromal"}])
    summary = train(table, target="group", healthy="normal")
    assert "Counted as diseased: weak (5), overactive (4), nromal (1)." in summary["message"]


def test_nothing_is_overwritten(trained, hearts):
    with pytest.raises(InputError, match="exists already"):
        train_classifier(hearts, trained["model"], target="diseased")
    with pytest.raises(InputError, match="csv is an input"):
        train_classifier(hearts, hearts.with_suffix(""), target="diseased", overwrite=True)


@pytest.mark.parametrize(
    ("values", "healthy"),
    [
        (("0.0", "1,00"), ""),
        (("0E+00", "1E+00"), ""),
        (("No", "YES"), ""),
        (("Normal.", "weak"), "normal"),
        (("FALSE", "TRUE"), ""),
        (("Healthy", "diseased"), ""),
        (("2.0", "0"), "2"),
        (("-", "+"), "-"),
    ],
)
def test_spellings_of_diagnoses(changed, values, healthy):
    table = changed(lambda rows: [r | {"diseased": values[int(r["diseased"])]} for r in rows])
    diagnoses = read_diagnoses(read_entries(table), "Diseased", healthy)
    assert diagnoses.diseased.tolist() == [False] * 10 + [True] * 10
