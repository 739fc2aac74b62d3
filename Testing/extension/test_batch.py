"""Registering a folder from the panel and from the console."""

from pathlib import Path

import numpy as np
import pytest
import slicer

from deepregister.files.images import write_image
from deepregister.files.labels import write_labels
from DeepRegisterLib import BatchLogic
from DeepRegisterLib.nodes.segments import readSegments
from DeepRegisterLib.nodes.volumes import readVolume
from DeepRegisterLib.worker.convert import toLabelMap
from host.application import click, open_panel, user
from host.nodes import pose, put_under, save_and_reopen
from host.sections import browse, cells, finish, open_section, run, shown_volumes, warm_worker


@pytest.fixture
def scans(demo, tmp_path):
    """The fixed scan itself, a turned copy of it, and a file that is no image."""
    folder = tmp_path / "my scäns"
    write_image(readVolume(demo.fixed), folder / "inhale.nrrd")
    write_image(readVolume(demo.fixed, pose(15, (20, -10, 5))), folder / "turned.nrrd")
    (folder / "broken.nii.gz").write_text("not an image")
    return folder


def test_panel_registers_a_folder_and_opens_its_cases(demo, scans, scene, tmp_path):
    section = open_section("batch")
    ui, storage = section.ui, slicer.modules.volumes.logic()
    click(open_panel("DeepRegister").rigidButton)
    browse(ui.batchDataButton, scans)
    assert "Choose the fixed scan" in ui.taskReasonLabel.text and not ui.batchButton.enabled
    fixed = storage.AddArchetypeVolume(str(scans / "inhale.nrrd"), "Loaded")
    ui.batchFixedSelector.setCurrentNode(fixed)

    assert run(section, ui.batchButton).startswith("1 of 2 cases registered; 1 could not be run.")
    output = tmp_path / "my scäns-registered"
    assert not (output / "reference").exists()
    listed = [["broken", "Error"], ["turned", "Registered"]]
    assert [row[:2] for row in cells(ui.batchCaseTable)] == listed
    assert "An earlier run had done 1" in run(section, ui.batchButton)

    save_and_reopen(scene, tmp_path)
    click(ui.batchCaseTable, row=0)
    assert "broken.nii.gz" in ui.taskErrorLabel.text
    for _ in range(2):
        click(ui.batchCaseTable, row=1)
        finish(section)
    assert len(slicer.util.getNodes("turned registered*")) == 1
    overlay, nothing = shown_volumes()
    magenta, green, _blue = slicer.util.arrayFromVolume(overlay).reshape(-1, 3).T
    assert nothing is None and 0.98 < np.corrcoef(magenta, green)[0, 1] < 1
    click(ui.batchReportButton)
    assert Path(user.shown[-1]) == output / "report.html"


def test_table_of_pairs_ignores_the_fixed_scan_and_stops(demo, scans):
    table = scans / "pairs.csv"
    table.write_text("Fixed;Moving\ninhale.nrrd;turned.nrrd\n")
    section = open_section("batch")
    section.ui.batchFixedSelector.setCurrentNode(demo.fixed)
    browse(section.ui.batchTableButton, table)
    click(section.ui.batchButton)
    click(section.ui.taskStopButton)
    assert "1 left for the next run" in finish(section)
    assert (scans / "pairs-registered" / "summary.csv").is_file()


def test_reference_that_is_in_no_file_is_kept_with_the_results(demo, scene, tmp_path):
    write_image(readVolume(demo.fixed), tmp_path / "scans" / "case.nrrd")
    write_labels(toLabelMap(readSegments(demo.fixedLabels)), tmp_path / "scans" / "case.seg.nrrd")
    put_under(pose(0, (12, 0, 0)), demo.fixed, demo.fixedLabels)
    logic = BatchLogic(scene)
    logic.worker = warm_worker()
    nodes = {"fixed": demo.fixed, "fixedLabels": demo.fixedLabels}
    batch = logic.register(tmp_path / "scans", tmp_path / "out", until="rigid", **nodes)
    (case,) = batch.cases
    assert case.fixed.parent == tmp_path / "out" / "reference"
    assert case.measures["dice_before"] < 0.9 and case.measures["dice_after"] > 0.98
    transform = slicer.modules.transforms.logic().AddTransform(
        str(case.folder / "transform.h5"), scene
    )
    shift = slicer.util.arrayFromTransformMatrix(transform)[:3, 3]
    assert shift == pytest.approx([12, 0, 0], abs=0.5)
