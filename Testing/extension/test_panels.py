import dataclasses
from pathlib import Path

import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets
from slicer.util import arrayFromVolume, getNode

from deepregister.files.presets import read_preset, write_preset
from deepregister.settings import RegistrationSettings
from host import binding, scripted, widgets
from host.application import click, open_panel, user, wait_until
from host.nodes import distances, pose, put_under, save_and_reopen, world_points
from host.panels import choose, red_layers, run
from host.scene import boot


@pytest.fixture
def ui(scene):
    ui = open_panel("DeepRegister")
    for name in ("inputs", "model", "advanced", "train"):
        getattr(ui, f"{name}Section").collapsed = False
    return ui


@pytest.fixture
def registered(ui, demo):
    choose(ui, demo)
    run(ui, ui.registerButton)
    return ui


def test_first_screen_and_tooltips(app, scene):
    app.unload_panels()  # so that they are as first opened
    controls = (QtWidgets.QAbstractButton, QtWidgets.QTableWidget, widgets.qMRMLNodeComboBox)
    controls += (QtWidgets.QComboBox, QtWidgets.QLineEdit, QtWidgets.QAbstractSpinBox)
    for name, expected in (
        ("DeepRegister", "rigidButton affineButton deformableButton fastBox registerButton"),
        ("FCMInit", "refinement alignButton"),
    ):
        open_panel(name)
        own = [
            widget
            for widget in app.selected.frame.findChildren(QtWidgets.QWidget)
            if isinstance(widget, controls) and widget.objectName()[:3] not in ("", "qt_")
        ]
        assert [widget.objectName() for widget in own if not widget.toolTip()] == []
        combos = [widget for widget in own if isinstance(widget, QtWidgets.QComboBox)]
        titles = [combo.itemText(index) for combo in combos for index in range(combo.count())]
        assert [title for title in titles if title.islower()] == []
        assert slicer.util.getModuleWidget(name).logic.scene is scene
        visible = {widget.objectName() for widget in own if widget.isVisible()}
        visible = {name for name in visible if not name.endswith("Section")}
        assert visible == {"fixedSelector", "movingSelector", *expected.split()}


def test_disabled_button_says_why(ui, demo):
    def reason():
        assert ui.registerButton.enabled == (not ui.reasonLabel.visible)
        return ui.reasonLabel.text

    assert reason() == "Choose the fixed scan."
    choose(ui, demo, "fixed")
    assert reason() == "Choose the moving scan."
    choose(ui, demo, "moving", "fixedLandmarks")
    assert "Choose moving landmarks" in reason()
    choose(ui, demo, "movingLandmarks")
    demo.fixedLandmarks.AddControlPoint([0, 0, 0])
    assert "31 fixed and 30 moving" in reason()
    demo.movingLandmarks.AddControlPoint([0, 0, 0])
    assert reason() == ""
    click(ui.refine)
    assert "needs a model" in reason()
    click(ui.rigidButton)
    assert reason() == "" and ui.modelReasonLabel.visible


def test_result_shows_the_verdict_the_device_and_the_measures(registered, demo, logic):
    ui, summary = registered, logic.resultOf(demo.fixed, demo.moving).summary
    assert ui.verdictLabel.text.startswith("Done in")
    assert ui.deviceLabel.text == "Device: CPU" or summary["device"] != "cpu"
    assert (ui.landmarkTable.rowCount, ui.landmarkTable.columnCount) == (30, 9)
    before = distances(demo.fixedLandmarks, demo.movingLandmarks)
    assert ui.landmarkTable.item(4, 1).text() == f"{before[4]:.1f}"
    assert (
        ui.diceTable.item(2, 0).text() == "heart" and float(ui.diceTable.item(2, 2).text()) > 0.85
    )

    click(ui.landmarkTable, row=4)
    for view in boot().slice_logics.values():
        center = slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetSliceToRAS())[:3, 3]
        assert center == pytest.approx(world_points(demo.fixedLandmarks)[4], abs=0.01)
    click(ui.plotButton)
    chart = getNode(boot().app_logic.GetSelectionNode().GetActivePlotChartID())
    columns = [chart.GetNthPlotSeriesNode(index).GetYColumnName() for index in range(2)]
    assert columns == ["Distance before (mm)", "Distance after (mm)"]


def test_each_view_is_one_click(registered, logic, demo):
    ui, result = registered, logic.resultOf(demo.fixed, demo.moving)

    def colourfulness():
        rgb = arrayFromVolume(getNode("Fixed and moving")).astype(float)
        return np.abs(rgb[..., 0] - rgb[..., 1]).mean()

    assert red_layers()[0] == ["Fixed and moving"]
    after = colourfulness()
    click(ui.beforeButton)
    assert colourfulness() > 2 * after > 0
    click(ui.checkerboardButton)
    assert colourfulness() == 0
    click(ui.blendButton)
    assert red_layers() == (["Inhale", "Exhale"], 0.5)
    click(ui.afterButton)
    click(ui.flickerButton)
    assert red_layers() == (["Inhale", "Exhale registered"], 1)
    wait_until(lambda: red_layers()[1] == 0)

    click(ui.beforeButton)
    click(ui.gridButton)
    display = result.transformNode.GetDisplayNode()
    assert ui.afterButton.checked and display.GetVisualizationMode() == display.VIS_MODE_GRID
    click(ui.arrowsButton)
    assert display.GetVisibility() and display.GetVisualizationMode() == display.VIS_MODE_GLYPH
    run(ui, ui.jacobianButton)
    assert red_layers()[0] == ["Inhale", "Jacobian determinant"] and not display.GetVisibility()
    assert arrayFromVolume(result.jacobianNode).min() == pytest.approx(
        result.summary["jacobian"]["min"], abs=1e-3
    )


def test_save_report_adds_the_ending_and_asks_before_replacing(registered, tmp_path):
    report = tmp_path / "case.html"
    report.write_text("mine")
    user.answers = [tmp_path / "case", False]
    run(registered, registered.reportButton)
    assert report.read_text() == "mine"
    assert Path(user.offered_path) == Path(slicer.app.defaultScenePath, "report.html")
    user.answers = [tmp_path / "case", True]
    run(registered, registered.reportButton)
    assert "Exhale" in report.read_text("utf-8") and Path(user.shown[-1]) == report


def test_scans_that_do_not_match_are_called_a_failure(ui, demo, logic):
    voxels = arrayFromVolume(demo.moving)
    voxels[:] = np.random.default_rng(0).integers(0, 1000, voxels.shape)
    choose(ui, demo, "fixed", "moving")
    click(ui.rigidButton)
    run(ui, ui.registerButton)
    result = logic.resultOf(demo.fixed, demo.moving)
    assert not result.succeeded
    assert ui.verdictLabel.text.startswith(f"Registration failed. {result.message}")


def test_state_and_result_survive_a_saved_scene(registered, demo, scene, tmp_path):
    ui = registered
    click(ui.inverse)
    user.answers = ['C:\\mödels\\"a;b" & c.safetensors']
    click(ui.modelButton)
    click(ui.affineButton)
    verdict = ui.verdictLabel.text
    save_and_reopen(scene, tmp_path)
    assert ui.movingLabelsSelector.currentNode() is getNode("Exhale segments")
    assert ui.affineButton.checked and ui.inverse.checked
    assert ui.model.currentData == 'C:\\mödels\\"a;b" & c.safetensors'
    assert ui.verdictLabel.text == verdict and ui.landmarkTable.rowCount == 30
    click(ui.gridButton)
    assert red_layers()[0] == ["Exhale registered"]

    scene.Clear(0)
    assert ui.deformableButton.checked and not ui.resultsSection.visible
    assert ui.reasonLabel.text == "Choose the fixed scan."


def test_no_node_is_used_that_the_user_did_not_choose(ui, demo, scene):
    choose(ui, demo)
    ui.fixedMaskSelector.setCurrentNode(demo.fixedLabels)
    assert ui.extrasLabel.text == "Also in use: a fixed mask."
    scene.RemoveNode(demo.fixedLabels)
    assert ui.fixedMaskSelector.currentNode() is None and not ui.extrasLabel.visible
    ui.movingSelector.setCurrentNode(demo.fixed)
    assert ui.movingLandmarksSelector.currentNode() is None
    assert ui.fixedLandmarksSelector.currentNode() is demo.fixedLandmarks
    scene.RemoveNode(demo.fixed)
    ui.fixedSelector.setCurrentNode(demo.moving)
    assert ui.fixedLandmarksSelector.currentNode() is None


def test_presets_are_those_of_the_command_line(ui, tmp_path):
    for field in dataclasses.fields(RegistrationSettings):
        assert field.name == "until" or hasattr(ui, field.name), f"{field.name} has no control"
    settings = RegistrationSettings(
        until="fcm", rigid_method="icp", similarity="mind", device="cuda:1"
    )
    write_preset(settings, tmp_path / "given.json")
    user.answers = [tmp_path / "given.json", tmp_path / "saved"]
    click(ui.loadPresetButton)
    assert ui.fcmButton.visible and ui.fcmButton.checked and ui.similarity.currentData == "mind"
    ui.start.currentIndex = ui.start.findData("headers")
    click(ui.savePresetButton)
    assert read_preset(tmp_path / "saved.json") == dataclasses.replace(settings, start="headers")

    (tmp_path / "bad.json").write_text("{}")
    user.answers = [tmp_path / "bad.json"]
    click(ui.loadPresetButton)
    assert "is not a preset" in ui.errorLabel.text and ui.start.currentData == "headers"
    click(ui.defaultsButton)
    assert ui.deformableButton.checked and not ui.fcmButton.visible


def test_fcminit_aligns_from_any_pose_and_hands_over(demo, app, logic):
    put_under(pose(160, (50, 20, -40)), demo.moving, demo.movingLandmarks)
    ui = open_panel("FCMInit")
    choose(ui, demo, "fixed", "moving")
    run(ui, ui.alignButton)
    assert float(ui.rotationLabel.text.partition("°")[0]) == pytest.approx(160, abs=6)
    click(ui.beforeButton)
    assert (
        getNode("Moving axes").GetDisplayVisibility()
        and not getNode("Aligned axes").GetDisplayVisibility()
    )

    click(ui.handOverButton)
    assert app.selected is app.module("DeepRegister").widget
    ui = open_panel("DeepRegister")
    assert ui.initialTransformSelector.currentNode() is getNode("Exhale to Inhale (FCMInit)")
    run(ui, ui.registerButton)
    put_under(logic.resultOf(demo.fixed, demo.moving).transformNode, demo.movingLandmarks)
    assert distances(demo.fixedLandmarks, demo.movingLandmarks).mean() < 3


def test_fcminit_does_not_hand_over_a_transform_that_was_hardened(demo, app):
    ui = open_panel("FCMInit")
    choose(ui, demo, "fixed", "moving")
    run(ui, ui.alignButton)
    put_under(getNode("Exhale to Inhale (FCMInit)"), demo.moving)
    demo.moving.HardenTransform()
    click(ui.handOverButton)
    assert "hardened" in ui.errorLabel.text and app.selected is app.module("FCMInit").widget


def test_sample_data_opens_the_demo_and_cancel_ends_its_run(scene, app):
    scripted.sample_sources["Breathing chest"](None)
    ui = slicer.util.childWidgetVariables(binding.wrap(app.selected.frame))
    assert red_layers() == (["Inhale", "Exhale"], 0.5)
    click(ui.registerButton)
    assert not ui.registerButton.enabled and "cancel" in ui.reasonLabel.text
    click(ui.cancelButton)
    assert ui.errorLabel.text == "Cancelled." and ui.registerButton.enabled
    assert not app.selected.self().panel.logic.worker.isRunning
    assert app.selected.self().panel.result is None
    ui.movingSelector.setCurrentNode(None)
    assert not ui.errorLabel.visible


@pytest.mark.parametrize("cause", ["was deleted", "scene was closed"])
def test_panel_says_why_a_run_was_stopped(ui, demo, scene, cause):
    choose(ui, demo, "fixed", "moving")
    click(ui.registerButton)
    if cause == "was deleted":
        scene.RemoveNode(demo.moving)
    else:
        scene.Clear(0)
    wait_until(lambda: not ui.progressRow.visible)
    assert cause in ui.errorLabel.text
