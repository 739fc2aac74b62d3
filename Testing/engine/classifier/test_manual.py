"""The examples of docs/classifier.md."""

import csv
import shlex
import shutil
from pathlib import Path

from deepregister.cli import main
from deepregister.files.images import write_image
from engine.classifier.hearts import heart
from engine.test_docs import examples


def test_the_examples_of_the_page_on_the_classifier(hearts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (hearts, *hearts.parent.glob("Doe*.nrrd")):
        shutil.copy(path, ".")
    for image, name in zip(heart(50, 0.94), ("ed", "es", "chambers"), strict=True):
        write_image(image, f"{name}.nrrd")
    Path("new.csv").write_text("id,fixed,moving,fixed_labels\nweak,ed.nrrd,es.nrrd,chambers.nrrd\n")

    for line in examples("classifier.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    names = {}
    exec(examples("classifier.md", "python")[0], names)

    (row,) = csv.DictReader(Path("predictions.csv").read_text().splitlines())
    assert row["predicted"] == "diseased"
    assert float(row["probability"]) == round(names["patient"].probability, 4)
    assert Path("maps/weak_departure.nrrd").exists()
