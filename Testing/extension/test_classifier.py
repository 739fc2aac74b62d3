"""Training the classifier in the panel, and classifying a patient."""

from pathlib import Path

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromVolume

from DeepRegisterLib.nodes.volumes import writeVolume
from engine.classifier.hearts import heart, write_cohort
from host.application import click, user, wait_until
from host.nodes import column, pose, put_under, save_and_reopen
from host.sections import browse, card, cells, open_section, run, shown_chart, shown_volumes


def add_patient(*arguments, **options):
    """Fixed, moving and the fixed labels."""
    nodes = []
    for kind, image in zip(
        ("Scalar", "Scalar", "LabelMap"), heart(*arguments, **options), strict=True
    ):
        nodes.append(slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}VolumeNode"))
        writeVolume(nodes[-1], image)
    return nodes


def pick(combo, value):
    combo.currentIndex = combo.findData(value)
    assert combo.currentData == value


def test_train_judge_and_classify(scene, tmp_path):
    trainer, section = open_section("classifier"), open_section("classify")
    train, ui = trainer.ui, section.ui
    browse(train.classifierDataButton, write_cohort(tmp_path))
    assert "Choose the column" in train.taskReasonLabel.text
    pick(train.classifier_target, "group")
    pick(train.classifier_healthy, "normal")
    browse(train.classifierOutputButton, tmp_path / "heart")
    trainer.parameters.set("classifier_repeats", 1)
    run(trainer, train.trainButton)
    assert "10 healthy and 10 diseased" in train.statisticsLabel.text
    curve = shown_chart().GetNthPlotSeriesNode(0).GetTableNode()
    x, y = column(curve, "1 − specificity"), column(curve, "Sensitivity")
    area = np.diff(x) @ (y[1:] + y[:-1]) / 2
    assert area > 0.9 and f"AUC {area:.2f} (95 % CI" in train.statisticsLabel.text
    click(train.classifierReportButton)
    assert Path(user.shown[-1]) == tmp_path / "heart.safetensors.html"
    click(train.useModelButton)
    assert "Task: classification" in card(ui.classifyModelCard)

    def classify(fixed, moving, labels):
        ui.classifyFixedSelector.setCurrentNode(fixed)
        ui.classifyMovingSelector.setCurrentNode(moving)
        assert not ui.prediction.visible
        ui.classifyLabelsSelector.setCurrentNode(labels)
        run(section, ui.classifyButton)
        return section.logic.predictionOf(fixed, moving).summary["probability"]

    fixed, moving, labels = add_patient(50, 0.8, 10)
    enlarging = pose(30, (5, 0, 0))
    enlarging.Scale(1.2, 1.2, 1)
    put_under(enlarging, moving)
    assert classify(fixed, moving, labels) < 0.5 and "healthy" in ui.predictionLabel.text
    cavity = next(row for row in cells(ui.predictionTable) if row[0] == "2")
    assert float(cavity[3]) == pytest.approx(100 * (0.8**2 - 1), abs=8)

    fixed, moving, labels = add_patient(51, 0.96, 13)
    assert classify(fixed, moving, labels) > 0.5
    departure = shown_volumes()[1]
    assert shown_volumes()[0] is fixed
    assert np.median(arrayFromVolume(departure)[arrayFromVolume(labels) == 2]) > 2

    text, name = ui.predictionLabel.text, departure.GetName()
    save_and_reopen(scene, tmp_path)
    click(ui.departureButton)
    assert ui.predictionLabel.text == text and shown_volumes()[1].GetName() == name
    assert train.statistics.visible and train.classifier_healthy.currentData == "normal"
    colors = shown_volumes()[1].GetDisplayNode().GetColorNode().GetLookupTable()
    assert [colors.GetTableValue(index)[3] for index in (0, 128, 255)] == [1, 0, 1]

    voxels = arrayFromVolume(ui.classifyMovingSelector.currentNode())
    voxels[:] = np.random.default_rng(0).normal(size=voxels.shape)
    run(section, ui.classifyButton)
    assert "Probability" not in ui.predictionLabel.text and not ui.departureButton.visible
    assert scene.GetFirstNodeByName(name) is None


def test_table_is_read_as_it_is_chosen_and_a_small_cohort_is_refused(scene, tmp_path):
    section, table = open_section("classifier"), tmp_path / "pairs.csv"
    ui = section.ui
    table.write_text("Study\n\nFixed;Moving;Final Diagnosis\na.nii;b.nii;ill\nc.nii;d.nii;well\n")
    browse(ui.classifierDataButton, table)
    browse(ui.classifierOutputButton, tmp_path / "model")
    pick(ui.classifier_target, "final_diagnosis")
    pick(ui.classifier_healthy, "well")
    click(ui.trainButton)
    wait_until(lambda: not section.isRunning)
    assert "1 healthy and 1 diseased patients, too few" in ui.taskErrorLabel.text

    browse(ui.classifierDataButton, tmp_path / "gone.csv")
    assert "does not exist" in ui.taskReasonLabel.text and not ui.trainButton.enabled
