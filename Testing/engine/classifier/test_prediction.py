import csv

import numpy as np
import pytest

from deepregister import InputError, classify_pair, register
from deepregister.cli import main
from deepregister.files.images import read_image
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.networks.archive import read_archive
from engine.classifier.hearts import GRID, heart


def predict(trained, scans):
    fixed, moving, labels = scans
    return classify_pair(fixed, moving, trained["model"], fixed_labels=labels)


def test_a_new_healthy_heart(trained):
    prediction = predict(trained, heart(50, 0.8, 10))
    assert prediction.predicted == "healthy"
    assert np.mean(np.abs(prediction.departure.voxels) > 3) < 0.02
    assert prediction.regions[1].change_percent == pytest.approx(-36, abs=5)


def test_the_map_shows_the_side_that_does_not_move(trained):
    scans = heart(50, 0.8, 10, still_side=True)
    prediction, x_mm, labels = predict(trained, scans), GRID.points_mm()[..., 0], scans[2].voxels
    scores = prediction.departure.voxels
    assert prediction.predicted == "diseased"
    assert np.median(scores[(labels == 2) & (x_mm > 4)]) > 4
    assert abs(np.median(scores[(labels == 2) & (x_mm < -4)])) < 2
    assert not scores[labels == 0].any()


def test_the_files_axis_order_changes_nothing(trained):
    scans = heart(50, 0.8, 10, still_side=True)
    reorder = affine_matrix([[0, 0, 1], [1, 0, 0], [0, -1, 0]], [0, 0, 27])
    grid = Grid((28, 28, 8), GRID.voxel_to_world @ reorder)
    stored = [Image(scan.voxels.transpose(1, 2, 0)[:, ::-1], grid) for scan in scans]
    first, second = predict(trained, scans), predict(trained, stored)
    assert second.probability == pytest.approx(first.probability)
    assert second.departure.grid is grid
    assert second.departure.reoriented().voxels == pytest.approx(first.departure.voxels, abs=1e-3)


def test_what_a_prediction_refuses(trained, tmp_path):
    fixed, moving, labels = heart(50, 0.8)
    with pytest.raises(InputError, match="trained with fixed_labels"):
        classify_pair(fixed, moving, trained["model"])
    with pytest.raises(InputError, match="has no label 2"):
        predict(trained, (fixed, moving, Image(labels.voxels.clip(0, 1), GRID)))
    with pytest.raises(InputError, match="a model for classification, not for registration"):
        register(fixed, moving, model=trained["model"])
    archive = read_archive(trained["model"], "model")
    archive.description["classifier"]["format_version"] += 1
    archive.write(tmp_path / "later")
    with pytest.raises(InputError, match="update to open it"):
        predict({"model": tmp_path / "later"}, (fixed, moving, labels))


def test_the_shell_trains_and_then_adds_a_column(trained, hearts, tmp_path, capsys):
    model, output, maps = (str(tmp_path / name) for name in ("model", "out.csv", "maps"))
    cache = str(hearts.parent / "models" / "registrations.cache")
    options = ["--target", "diseased", "--folds", "2", "--repeats", "1", "--cache", cache]
    assert main(["train", "classifier", str(hearts), "-o", model, *options]) == 0
    assert "always naming the larger group gives 0.50" in capsys.readouterr().out

    table = hearts.with_name("new.csv")
    table.write_text(
        "New patients\nID;Fixed;Moving;Fixed Labels;Z score (mm)\n"
        "a;Doe00_full.nrrd;Doe00_empty.nrrd;Doe00_labels.nrrd;-1.5\n"
        "b;Doe00_full.nrrd;pairs.csv;Doe00_labels.nrrd\n"
        "=c;Doe10_full.nrrd;Doe10_empty.nrrd;Doe10_labels.nrrd;2\n"
    )
    command = ["classify", str(table), "--model", model, "-o", output, "--maps", maps]
    assert main(command) == 3
    a, b, c = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (a["Z score (mm)"], c["ID"]) == ("-1.5", "'=c")
    assert float(a["probability"]) < 0.5 < float(c["probability"])
    assert b["probability"] == ""
    assert b["classifier_note"].startswith("pairs.csv")
    assert read_image(tmp_path / "maps" / "a_departure.nrrd").grid.matches(GRID)
    assert main(command) == 2
