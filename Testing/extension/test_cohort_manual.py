"""The console examples of docs/slicer-cohorts.md, and what the panel may import."""

import re

import slicer

from deepregister.atlas.example import example_case
from deepregister.files.images import write_image
from DeepRegisterLib import background, dependencies
from engine.classifier.hearts import write_cohort
from extension.test_atlas import add_scan, outline
from extension.test_classifier import add_patient
from host.application import ROOT
from host.sections import warm_worker


def test_console_examples(scene, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(background, "Worker", warm_worker)
    monkeypatch.chdir(tmp_path)
    for number in range(3, 7):
        write_image(example_case(number)[0], tmp_path / "knees" / f"knee{number}.nrrd")
    write_cohort(tmp_path / "hearts")
    scan, truth = add_scan(0)
    names = {"slicer": slicer, "scan": scan, "outlines": outline(scan, truth), "minutes": 0.01}
    names |= zip(("diastole", "systole", "chambers"), add_patient(50, 0.96, 13), strict=True)
    manual = (ROOT / "docs" / "slicer-cohorts.md").read_text("utf-8")
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)),
        names | {"otherScan": add_scan(2)[0]},
    )
    printed = capsys.readouterr().out.splitlines()
    assert (
        printed[0].startswith("Patient 2 segments {'Core':") and float(printed[2].split()[0]) > 0.5
    )
    assert printed[3] == "4 of 4 cases registered."


def test_panel_opens_without_the_packages_that_slicer_does_not_ship(run_python):
    names = [text.partition(">")[0] for text in (dependencies.TORCH, *dependencies.NOT_SHIPPED)]
    run_python(f"""
import sys
sys.modules |= dict.fromkeys([*{names}, "sklearn", "distributed"])
from host import application
app = application.start()
application.open_panel("DeepRegister")
application.raise_slot_errors()
app.unload_panels()
""")
