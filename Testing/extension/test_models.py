"""Choosing, reading and training the models that register."""

from pathlib import Path

import numpy as np
import pytest
import slicer

from deepregister.networks.archive import Archive
from deepregister.training.example import EXAMPLE_SETTINGS, write_example_cohort
from host.application import click, open_panel, user, wait_until
from host.sections import browse, card, finish, open_section, shown_chart


def test_fast_is_the_bundled_model_without_refinement(scene):
    ui, section = open_panel("DeepRegister"), open_section("model")
    section.ui.modelSection.collapsed = True
    click(ui.fastBox)
    settings = section.parameters.settings()
    assert (settings.model, settings.refine) == ("general", False)
    assert ui.model.currentText == "Bundled: general" and not ui.extrasLabel.visible
    click(ui.fastBox)
    assert section.parameters.settings() == type(settings)()

    section.parameters.set("model", "/models/mine.safetensors")
    click(ui.fastBox)
    assert ui.model.currentData == "/models/mine.safetensors" and not ui.refine.checked
    assert ui.extrasLabel.text == "Also in use: a trained model."
    click(ui.rigidButton)
    assert not ui.fastBox.enabled


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("cut", "is damaged"), ("task", "is a model for classification"), ("gone", "does not exist")],
)
def test_unusable_model_is_refused_with_the_reason(scene, demo, tmp_path, fault, reason):
    file = tmp_path / "other.safetensors"
    if fault != "gone":
        Archive(
            "model", {"networks": {}, "card": {"task": "classification"}}, {"x": np.ones(1)}
        ).write(file)
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-9])
    ui = open_panel("DeepRegister")
    browse(open_section("model").ui.modelButton, file)
    assert reason in card(ui.modelCard)
    ui.fixedSelector.setCurrentNode(demo.fixed)
    ui.movingSelector.setCurrentNode(demo.moving)
    click(ui.registerButton)
    wait_until(lambda: ui.registerButton.enabled)
    assert reason in ui.errorLabel.text


def test_train_stop_resume_and_use(scene, tmp_path):
    section = open_section("train", warm=False)
    ui = section.ui

    def steps_plotted():
        table = slicer.mrmlScene.GetFirstNodeByName("Training loss")
        rows = table.GetNumberOfRows() if table else 0
        return float(table.GetCellText(rows - 1, 0)) if rows else 0

    def train_past(step, button):
        click(button)
        wait_until(lambda: steps_plotted() > step or ui.taskErrorLabel.text)
        click(ui.taskStopButton)
        finish(section)
        assert not section.logic.worker.isRunning

    assert "folder of scans" in ui.taskReasonLabel.text and not ui.trainButton.enabled
    ui.trainData.text = f'"{write_example_cohort(tmp_path / "scans")}"'
    browse(ui.trainOutputButton, tmp_path / "model")
    for name in ("width", "spacing_mm"):
        section.parameters.set(f"train_{name}", getattr(EXAMPLE_SETTINGS, name))
    assert not ui.resumeButton.visible
    train_past(0, ui.trainButton)
    assert shown_chart().GetName() == "Loss plot"

    model = tmp_path / "model.safetensors"
    saved = model.read_bytes()
    user.answers = [False]
    click(ui.trainButton)
    assert "Replace" in user.shown[-1] and not section.isRunning and model.read_bytes() == saved
    train_past(steps_plotted(), ui.resumeButton)
    click(ui.useModelButton)
    chooser = open_section("model").ui
    assert Path(chooser.model.currentData) == model
    assert card(chooser.modelCard).startswith("Task: registration\nNetwork: ")
