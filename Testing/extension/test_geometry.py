"""Results agree with Slicer on awkward grids and under parent transforms."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scipy import ndimage
from slicer.util import arrayFromVolume, getNode

from DeepRegisterLib import AlignmentLogic, ResultViews
from host.nodes import (
    as_seen_on,
    bend,
    column,
    dice_of,
    distances,
    make_oblique,
    pose,
    put_under,
    save_and_reopen,
    side_of,
    world_points,
)

HALF_VOXEL_MM = 3.0


def assert_reproduces_warped(demo, result):
    put_under(result.transformNode, demo.moving)
    difference = as_seen_on(demo.moving, result.warpedVolumeNode) - arrayFromVolume(
        result.warpedVolumeNode
    )
    assert np.isfinite(difference).mean() > 0.5
    inner = ndimage.binary_erosion(np.isfinite(difference))  # rounding decides on the scan's edge
    assert np.sum(np.abs(difference[~inner]) >= 1) <= 3
    assert np.abs(difference[inner]).max() < 1  # the warped volume is rounded to whole HU


def test_outputs_agree_with_slicer_on_oblique_grids(logic, demo):
    make_oblique(demo)
    voxels, points = arrayFromVolume(demo.moving).copy(), world_points(demo.movingLandmarks)
    result = logic.register(**demo.byRole(), keepStages=True, inverse=True)

    assert result.succeeded and result.summary["landmarks"]["after"]["mean_mm"] < HALF_VOXEL_MM
    assert np.array_equal(arrayFromVolume(demo.moving), voxels)
    assert np.array_equal(world_points(demo.movingLandmarks), points)
    before = distances(demo.fixedLandmarks, demo.movingLandmarks)
    assert column(result.landmarkTableNode, "Distance before (mm)") == pytest.approx(
        before, abs=0.01
    )
    assert column(result.diceTableNode, "Dice after").min() > 0.85
    assert {name: bool(node.IsLinear()) for name, node in result.stageNodes.items()} == {
        "fcm": True,
        "rigid": True,
        "affine": True,
        "deformable": False,
    }
    assert result.transformNode.GetNodeReference("spatialRegistrationFixed") is demo.fixed

    put_under(result.inverseNode, demo.fixedLandmarks)
    after = distances(demo.fixedLandmarks, demo.movingLandmarks)
    assert column(result.landmarkTableNode, "Distance after (mm)") == pytest.approx(after, abs=0.5)
    put_under(result.transformNode, demo.movingLandmarks)
    assert distances(result.warpedLandmarksNode, demo.movingLandmarks).max() < 0.05
    assert_reproduces_warped(demo, result)


def test_saved_scene_and_transform_keep_the_result(logic, demo, scene, tmp_path):
    make_oblique(demo)
    result = logic.register(**demo.byRole())
    expected, summary = world_points(result.warpedLandmarksNode), result.summary
    storage = scene.AddNewNodeByClass("vtkMRMLTransformStorageNode")
    storage.SetFileName(str(tmp_path / "transform.h5"))
    assert storage.WriteData(result.transformNode)
    moved = sitk.ReadTransform(storage.GetFileName()).TransformPoint(expected[0] * (-1, -1, 1))
    assert moved == pytest.approx(world_points(demo.movingLandmarks)[0] * (-1, -1, 1), abs=0.05)

    save_and_reopen(scene, tmp_path)
    result = logic.resultOf(getNode("Inhale"), getNode("Exhale"))
    assert result.summary == summary
    landmarks = result.inputs.movingLandmarks
    put_under(result.transformNode, landmarks)
    assert np.linalg.norm(world_points(landmarks) - expected, axis=1).max() < HALF_VOXEL_MM / 3
    logic.saveReport(result, tmp_path / "report.html")
    assert "left fork 1" in (tmp_path / "report.html").read_text("utf-8")
    count = scene.GetNumberOfNodesByClass("vtkMRMLDisplayableNode")
    assert logic.register(**result.inputs.byRole()).transformNode is result.transformNode
    assert scene.GetNumberOfNodesByClass("vtkMRMLDisplayableNode") == count


@pytest.mark.parametrize(
    ("fixed_parent", "moving_parent"),
    [(pose(30, (9, -20, 4)), pose(150, (60, 0, -30), (0, 1, 1))), (bend(), None), (None, bend())],
    ids=["linear", "fixed bent", "moving bent"],
)
def test_nodes_are_registered_where_they_are_seen(logic, demo, fixed_parent, moving_parent):
    for side, parent in (("fixed", fixed_parent), ("moving", moving_parent)):
        if parent:
            put_under(parent, *side_of(demo, side))
    result = logic.register(**demo.byRole(), inverse=True)
    assert result.summary["notes"] == []
    assert result.summary["labels"]["after"]["dice"] > 0.85
    assert column(result.landmarkTableNode, "Distance before (mm)") == pytest.approx(
        distances(demo.fixedLandmarks, demo.movingLandmarks), abs=0.2
    )

    shown_parent = demo.fixed.GetTransformNodeID()
    put_under(result.inverseNode, demo.fixedLandmarks)
    assert distances(demo.fixedLandmarks, demo.movingLandmarks).mean() < HALF_VOXEL_MM
    demo.fixedLandmarks.SetAndObserveTransformNodeID(shown_parent)
    put_under(result.transformNode, demo.movingLandmarks)
    assert distances(demo.fixedLandmarks, demo.movingLandmarks).mean() < HALF_VOXEL_MM
    assert_reproduces_warped(demo, result)


def test_a_bent_scan_is_searched_measured_and_reported_as_it_is_seen(logic, demo, tmp_path):
    bent = put_under(bend(), *side_of(demo, "moving"))
    put_under(pose(150, (40, 0, -20), (0, 1, 0.2)), bent)
    seen_mm = distances(demo.fixedLandmarks, demo.movingLandmarks).mean()
    result = logic.register(**demo.byRole())
    landmarks = result.summary["landmarks"]
    assert result.succeeded and landmarks["after"]["mean_mm"] < HALF_VOXEL_MM
    assert landmarks["before"]["mean_mm"] == pytest.approx(seen_mm, abs=0.1)
    assert result.summary["labels"]["before"]["dice"] < 0.3
    for label in result.summary["labels"]["labels"]:
        expected = dice_of(label["name"], demo.fixedLabels, result.warpedLabelsNode, demo.fixed)
        assert label["after"]["dice"] == pytest.approx(expected)
    logic.saveReport(result, tmp_path / "report.html")
    assert f"{landmarks['before']['mean_mm']:.2f}" in (tmp_path / "report.html").read_text("utf-8")
    assert arrayFromVolume(logic.startJacobian(result).wait()).min() == pytest.approx(
        result.summary["jacobian"]["min"], abs=0.02
    )


@pytest.mark.parametrize("parent", [pose(10, (15, 0, 0)), bend()], ids=["linear", "bent"])
def test_before_shows_the_scan_as_it_was_after_the_result_is_applied(logic, demo, scene, parent):
    def foreground():
        layers = scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
        return as_seen_on(scene.GetNodeByID(layers.GetForegroundVolumeID()), demo.fixed)

    put_under(parent, demo.moving, demo.movingLandmarks)
    as_it_was = as_seen_on(demo.moving, demo.fixed)
    result = logic.register(
        demo.fixed, demo.moving, movingLandmarks=demo.movingLandmarks, until="rigid"
    )
    put_under(result.transformNode, demo.moving, demo.movingLandmarks)
    ResultViews(result).show("blend", before=True)
    assert np.allclose(foreground(), as_it_was, atol=0.1, equal_nan=True)
    assert not demo.movingLandmarks.GetDisplayVisibility()

    ResultViews(result).show("overlay", before=True)
    magenta = arrayFromVolume(result.get("comparison"))[..., 0]
    expected = np.clip((as_it_was + 1000) / 1400, 0, 1) * 255
    assert np.nanmean(np.abs(magenta - expected)) < 5


@pytest.mark.parametrize("parent", [pose(40, (0, 30, 0)), bend()], ids=["linear", "bent"])
def test_initial_transform_stands_in_for_the_parent(logic, demo, parent):
    put_under(parent, demo.moving)
    initial = put_under(pose(5, (3, 2, 1)))
    result = logic.register(demo.fixed, demo.moving, until="fcm", initialTransform=initial)
    found, given = map(slicer.util.arrayFromTransformMatrix, (result.transformNode, initial))
    assert found == pytest.approx(given, abs=1e-6)


def test_alignment_reports_the_motion_and_draws_the_axes(demo, scene):
    demo.moving.SetAndObserveImageData(demo.fixed.GetImageData())
    turn = pose(120, (40, -10, 25))
    put_under(turn, demo.moving)
    logic = AlignmentLogic(scene)
    result = logic.align(demo.fixed, demo.moving)
    motion = logic.motionOf(result)

    assert motion.totalDeg == pytest.approx(120, abs=0.5)
    undo = vtk.vtkTransform()
    undo.RotateZ(motion.anglesDeg[2])
    undo.RotateX(motion.anglesDeg[0])
    undo.RotateY(motion.anglesDeg[1])
    undo.Concatenate(turn)
    assert slicer.util.arrayFromVTKMatrix(undo.GetMatrix())[:3, :3] == pytest.approx(
        np.eye(3), abs=0.01
    )
    fixed, before, after = (
        world_points(result.get(f"centers{role}")) for role in ("Fixed", "Before", "After")
    )
    assert len(fixed) == 5 and result.get("axesFixed").GetPolyData().GetNumberOfLines() == 2
    assert before[0] == pytest.approx(turn.TransformPoint(fixed[0]), abs=2)
    assert after[0] == pytest.approx(fixed[0], abs=2)
    assert motion.shiftMm == pytest.approx(fixed[0] - before[0], abs=2)
