"""The sections for a physicist's work, by their buttons."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtCore
from slicer.util import arrayFromVolume, getNode

from host import binding
from host.application import click, open_panel, user, wait_until
from host.nodes import distances, pose, put_under, save_and_reopen, sliding, sphere, world_points
from host.panels import choose, red_layers, run
from host.scene import boot


@pytest.fixture
def ui(scene):
    ui = open_panel("DeepRegister")
    for name in ("inputs", "check", "correct", "sequence"):
        getattr(ui, f"{name}Section").collapsed = False
    return ui


def texts(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount)]


def ticks(widget):
    items = map(binding.unwrap(widget).item, range(widget.count))
    return {item.text(): item.checkState() == QtCore.Qt.Checked for item in items}


def run_4d(ui, button):
    click(button)
    wait_until(lambda: ui.sequenceForm.enabled)


def test_check_follows_the_tolerances_and_names_the_report(ui, demo, tmp_path):
    assert not ui.checkSection.visible
    choose(ui, demo)
    run(ui, ui.registerButton)
    assert texts(ui.checkTable, 3) == ["Pass"] * 3 and ui.checkSection.text == "Check it"
    assert texts(ui.structureTable, 0) == ["right lung", "left lung", "heart"]
    ui.mean_tolerance_mm.value = 0.1
    assert texts(ui.checkTable, 3) == ["Fail", "Pass", "Pass"]
    assert ui.checkSection.text == "Check it: 1 failed"

    run(ui, ui.consistencyButton)
    assert red_layers()[0] == ["Inhale", "Consistency (mm)"]
    assert ui.consistencyLabel.text.startswith("The two directions disagree by")
    ui.caseName.text, ui.reviewer.text = "Case 12", "Reviewer 3"
    user.answers = [tmp_path / "report.html"]
    run(ui, ui.reportButton)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Case 12" in page and "Reviewer 3" in page
    ui.movingSelector.setCurrentNode(None)
    assert (ui.caseName.text, ui.reviewer.text) == ("", "Reviewer 3")
    choose(ui, demo, "moving")
    assert ui.caseName.text == "Case 12"


def test_guides_are_placed_pair_by_pair_and_the_correction_is_undone(ui, demo, logic):
    assert not ui.correctSection.visible
    choose(ui, demo)
    run(ui, ui.registerButton)
    point = world_points(demo.fixedLandmarks)[4]
    for button, shown, place in (
        (ui.placeFixedButton, "Inhale", point),
        (ui.placeMovingButton, "Exhale registered", point + np.array([0, 0, 9])),
    ):
        click(button)
        interaction = boot().app_logic.GetInteractionNode()
        assert red_layers()[0] == [shown]
        assert interaction.GetCurrentInteractionMode() == interaction.Place
        guides = getNode(boot().app_logic.GetSelectionNode().GetActivePlaceNodeID())
        guides.SetNthControlPointPositionWorld(guides.GetControlPointPlacementStartIndex(), place)
        interaction.SwitchToViewTransformMode()
        assert ("lacks its partner" in ui.correctLabel.text) == (shown == "Inhale")
    lists = getNode("Fixed guides"), getNode("Moving guides")
    assert distances(*lists) == pytest.approx([9], abs=0.05) and "guides" in ui.extrasLabel.text

    run(ui, ui.correctButton)
    assert distances(*lists) < 3 and "Guide pairs used: 1." in ui.correctLabel.text
    assert ui.landmarkTable.rowCount == 29 and "a guide lies on them: 1" in ui.checkLabel.text
    run(ui, ui.undoButton)
    assert distances(*lists) == pytest.approx([9], abs=0.05) and not ui.undoButton.enabled
    assert ui.landmarkTable.rowCount == 30


def test_box_rigid_structures_and_stiffness(ui, demo, logic, scene, tmp_path):
    choose(ui, demo, "fixed", "moving")
    run(ui, ui.registerButton)
    assert not ui.alignInBoxButton.enabled
    ui.keepRigidSelector.setCurrentNode(demo.fixedLabels)
    assert ui.correctLabel.text == "Tick the structures to keep rigid."
    click(ui.rigidList, row=2)
    ui.stiffness.currentIndex = ui.stiffness.findData("firm")
    run(ui, ui.correctButton)
    result = logic.resultOf(demo.fixed, demo.moving)
    assert (
        result.inputs.rigidNames == ["heart"] and result.summary["settings"]["stiffness"] == "firm"
    )

    point = world_points(demo.fixedLandmarks)[4]
    for view in boot().slice_logics.values():
        view.GetSliceNode().JumpSliceByOffsetting(*point)
    click(ui.addBoxButton)
    box = ui.boxSelector.currentNode()
    assert tuple(box.GetCenter()) == pytest.approx(point, abs=0.01)
    run(ui, ui.alignInBoxButton)
    assert result.transformNode.IsLinear()
    box.SetCenter(900, 0, 0)
    click(ui.correctButton)
    wait_until(lambda: not ui.progressRow.visible)
    assert "box holds 0 voxels" in ui.correctErrorLabel.text

    save_and_reopen(scene, tmp_path)
    assert ticks(ui.rigidList) == {"left lung": False, "right lung": False, "heart": True}
    getNode("Inhale segments").GetSegmentation().GetNthSegment(0).SetName("lung")
    assert list(ticks(ui.rigidList)) == ["lung", "left lung", "heart"]
    ui.movingSelector.setCurrentNode(None)
    assert ui.boxSelector.currentNode() is None and not ui.rigidList.visible


def test_ticked_nodes_follow(ui, demo, scene, tmp_path):
    model = slicer.modules.models.logic().AddModel(sphere((0, 0, 0), 20))
    model.SetName("Stent")
    choose(ui, demo, "fixed", "moving")
    ui.alsoMoveSelector.check(model)
    click(ui.rigidButton)
    run(ui, ui.registerButton)
    assert getNode("Stent registered").IsA("vtkMRMLModelNode")
    ui.alsoMoveSelector.check(demo.movingLandmarks)
    run(ui, ui.moveButton)
    assert getNode("Exhale landmarks registered").GetNumberOfControlPoints() == 30

    scene.RemoveNode(model)
    save_and_reopen(scene, tmp_path)
    assert ui.alsoMoveSelector.checkedNodes() == [getNode("Exhale landmarks")]
    ui.movingSelector.setCurrentNode(None)
    assert ui.alsoMoveSelector.checkedNodes() == []


def test_a_hardened_initial_transform_counts_once(ui, demo, logic):
    choose(ui, demo)
    start = put_under(pose(170, (60, 0, 0)), demo.fixed, demo.fixedLandmarks, demo.fixedLabels)
    ui.initialTransformSelector.setCurrentNode(start)
    for node in (demo.moving, demo.movingLandmarks, demo.movingLabels):
        put_under(start, node)
        node.HardenTransform()
    run(ui, ui.registerButton)
    assert texts(ui.checkTable, 3) == ["Pass"] * 3 and "already hardened" in ui.verdictLabel.text


def test_contours_are_followed_played_and_reported(ui, demo, scene, tmp_path):
    sequence = sliding(demo.fixed)
    browser = getNode("Breathing browser")
    browser.SetSelectedItemNumber(2)
    ui.sequenceSelector.setCurrentNode(sequence)
    assert ui.referenceFrame.currentText == "2 (phase 60%)"
    ui.referenceFrame.currentIndex = 1
    assert browser.GetSelectedItemNumber() == 1
    ui.contoursSelector.setCurrentNode(demo.fixedLabels)
    click(ui.contourList, row=0)
    run_4d(ui, ui.sequenceButton)
    assert "frame 1" in ui.sequenceVerdictLabel.text
    assert texts(ui.motionTable, 0) == ["left lung", "heart"]
    assert float(texts(ui.motionTable, 4)[1]) == pytest.approx(18, abs=0.5)
    assert red_layers()[0] == ["Breathing scan"] and not demo.fixedLabels.GetDisplayVisibility()

    click(ui.holdStillBox)
    assert getNode("Breathing scan").GetParentTransformNode() is getNode(
        "Breathing to its reference"
    )
    click(ui.playButton)
    assert browser.GetPlaybackActive()
    click(ui.playButton)
    click(ui.volumePlotButton)
    chart = getNode(boot().app_logic.GetSelectionNode().GetActivePlotChartID())
    assert chart.GetNthPlotSeriesNode(1).GetYColumnName() == "heart: volume (ml)"
    save_and_reopen(scene, tmp_path)
    assert ui.holdStillBox.checked and ui.referenceFrame.currentIndex == 1
    ui.sequenceCaseName.text, user.answers = "Case 12", [tmp_path / "report.html"]
    run_4d(ui, ui.sequenceReportButton)
    assert "Case 12" in (tmp_path / "report.html").read_text("utf-8")

    frames = np.stack([arrayFromVolume(getNode("Inhale"))] * 2)
    sitk.WriteImage(sitk.GetImageFromArray(frames, isVector=False), tmp_path / "other.nii.gz")
    user.answers = [tmp_path / "other.nii.gz"]
    run_4d(ui, ui.openSequenceButton)
    assert ui.sequenceSelector.currentNode().GetName() == "other" and ui.referenceFrame.count == 2
    assert ui.contoursSelector.currentNode() is None and ui.sequenceCaseName.text == ""
    assert not ui.sequenceResult.visible
