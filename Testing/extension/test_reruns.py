"""What a second run updates, removes and leaves alone."""

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromVolume, getNode

from deepregister import InputError
from DeepRegisterLib import ResultViews
from host.nodes import (
    bend,
    distances,
    pose,
    put_under,
    save_and_reopen,
    side_of,
    world_points,
)


def test_second_run_updates_the_outputs_and_removes_stale_ones(logic, demo, scene):
    first = logic.register(**demo.byRole(), keepStages=True)
    transform, count = first.transformNode, scene.GetNumberOfNodes()
    assert not transform.IsLinear()
    logic.register(**demo.byRole(), keepStages=True)
    assert scene.GetNumberOfNodes() == count

    kept = put_under(first.stageNodes["affine"], demo.movingLabels)
    last = logic.register(demo.fixed, demo.moving, until="rigid")
    assert last.transformNode is transform and transform.IsLinear()
    assert set(last.outputs()) == {"transform", "volume"}
    assert scene.GetNumberOfNodesByClass("vtkMRMLTableNode") == 0
    assert scene.GetNumberOfNodesByClass("vtkMRMLMarkupsDisplayNode") == 2
    assert kept.GetScene() is scene


def test_applying_a_result_changes_neither_the_next_run_nor_the_report(logic, demo, tmp_path):
    put_under(pose(10, (15, 0, 0)), *side_of(demo, "moving"))
    first = logic.register(**demo.byRole(), until="affine").summary
    result = logic.resultOf(demo.fixed, demo.moving)
    logic.saveReport(result, tmp_path / "first.html")
    put_under(result.transformNode, demo.moving, demo.movingLabels)  # but not the landmarks

    logic.saveReport(result, tmp_path / "second.html")
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    for _ in range(2):
        again = logic.register(**demo.byRole(), until="affine").summary
        assert again["landmarks"] == first["landmarks"] and again["labels"] == first["labels"]

    demo.moving.HardenTransform()
    with pytest.raises(InputError, match="hardened"):
        logic.saveReport(result, tmp_path / "third.html")
    with pytest.raises(InputError, match="hardened"):
        ResultViews(result).show(before=True)


def test_points_placed_on_the_registered_scan_are_used_where_they_are_seen(logic, demo):
    result = logic.register(demo.fixed, demo.moving, until="affine")
    put_under(result.transformNode, demo.moving, demo.movingLandmarks)
    demo.movingLandmarks.HardenTransform()
    expected = distances(demo.fixedLandmarks, demo.movingLandmarks).mean()
    for _ in range(2):
        result = logic.register(
            demo.fixed,
            demo.moving,
            until="affine",
            fixedLandmarks=demo.fixedLandmarks,
            movingLandmarks=demo.movingLandmarks,
        )
        assert result.summary["landmarks"]["after"]["mean_mm"] == pytest.approx(expected, rel=0.15)


def test_an_output_that_is_an_input_is_left_alone(logic, demo):
    first = logic.register(
        demo.fixed, demo.moving, movingLandmarks=demo.movingLandmarks, until="rigid"
    )
    start, points = first.transformNode, first.warpedLandmarksNode
    matrix, positions = slicer.util.arrayFromTransformMatrix(start), world_points(points)
    second = logic.register(
        demo.fixed,
        demo.moving,
        until="affine",
        initialTransform=start,
        fixedLandmarks=points,
        movingLandmarks=demo.movingLandmarks,
    )
    assert second.transformNode is not start
    assert np.array_equal(slicer.util.arrayFromTransformMatrix(start), matrix)
    assert np.array_equal(world_points(points), positions)


def test_a_run_never_moves_its_own_inputs(logic, demo, tmp_path):
    options = {"until": "affine", "keepStages": True, "inverse": True}
    first = logic.register(**demo.byRole(), **options)
    put_under(first.inverseNode, *side_of(demo, "fixed"))
    put_under(first.stageNodes["rigid"], *side_of(demo, "moving"))
    points = [world_points(node) for node in (demo.fixedLandmarks, demo.movingLandmarks)]
    second = logic.register(**demo.byRole(), **options)
    assert np.array_equal(world_points(demo.fixedLandmarks), points[0])
    assert np.array_equal(world_points(demo.movingLandmarks), points[1])

    start = put_under(second.transformNode, *side_of(demo, "moving"))
    seen_mm = distances(demo.fixedLandmarks, demo.movingLandmarks).mean()
    third = logic.register(**demo.byRole(), until="affine", initialTransform=start)
    assert third.summary["landmarks"]["before"]["mean_mm"] == pytest.approx(seen_mm)
    logic.saveReport(third, tmp_path / "report.html")


def test_an_output_that_another_result_is_built_on_is_left_alone(logic, demo):
    warped = logic.register(demo.fixed, demo.moving, until="rigid").warpedVolumeNode
    voxels = arrayFromVolume(warped).copy()
    logic.register(demo.fixed, warped, until="rigid")
    assert logic.register(demo.fixed, demo.moving, until="affine").warpedVolumeNode is not warped
    assert np.array_equal(arrayFromVolume(warped), voxels)


def test_outputs_corrected_by_hand_outlive_the_next_run(logic, demo, scene, tmp_path):
    result = logic.register(**demo.byRole(), until="rigid")
    labels, points = result.warpedLabelsNode, result.warpedLandmarksNode
    heart = labels.GetSegmentation().GetSegmentIdBySegmentName("heart")
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(labels, heart, demo.fixed)
    voxels[0, 0, 0] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, labels, heart, demo.fixed)
    points.SetNthControlPointPosition(3, 1, 2, 3)
    names = labels.GetName(), points.GetName()

    save_and_reopen(scene, tmp_path)
    logic.register(getNode("Inhale"), getNode("Exhale"), until="rigid")
    labels, points = map(getNode, names)
    kept = slicer.util.arrayFromSegmentBinaryLabelmap(labels, heart, getNode("Inhale"))
    assert np.array_equal(kept > 0, voxels > 0)
    assert world_points(points)[3] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("start", [pose(25, (30, -10, 5)), bend()], ids=["linear", "bent"])
def test_a_hardened_initial_transform_is_not_applied_again(logic, demo, scene, tmp_path, start):
    initial = put_under(start, demo.moving)
    logic.register(demo.fixed, demo.moving, until="fcm", initialTransform=initial)
    demo.moving.HardenTransform()
    save_and_reopen(scene, tmp_path)
    inputs = logic.resultOf(getNode("Inhale"), getNode("Exhale")).inputs
    for _ in range(2):
        result = logic.register(**inputs.byRole(), until="fcm")
        assert slicer.util.arrayFromTransformMatrix(result.transformNode) == pytest.approx(
            np.eye(4)
        )
        assert "already hardened" in result.summary["notes"][0]


def test_an_initial_transform_that_was_edited_after_hardening_is_applied(logic, demo):
    initial = put_under(pose(25, (30, -10, 5)), demo.moving)
    logic.register(demo.fixed, demo.moving, until="fcm", initialTransform=initial)
    demo.moving.HardenTransform()
    initial.SetAndObserveTransformToParent(pose(3, (1, 2, 3)))
    result = logic.register(demo.fixed, demo.moving, until="fcm", initialTransform=initial)
    found, given = map(slicer.util.arrayFromTransformMatrix, (result.transformNode, initial))
    assert found == pytest.approx(given, abs=1e-6)


def test_points_left_under_a_result_that_was_hardened_are_used_where_they_are_seen(logic, demo):
    first = logic.register(**demo.byRole(), until="affine")
    put_under(first.transformNode, *side_of(demo, "moving"))
    demo.moving.HardenTransform()
    seen_mm = distances(demo.fixedLandmarks, demo.movingLandmarks).mean()
    second = logic.register(**demo.byRole(), until="affine")
    assert second.summary["landmarks"]["before"]["mean_mm"] == pytest.approx(seen_mm)


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_deleting_a_scan_removes_the_hidden_record_and_keeps_the_outputs(logic, demo, scene, side):
    def summaries():
        nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        return [node for node in nodes if node.GetParameter("Summary")]

    transform = logic.register(demo.fixed, demo.moving, until="fcm").transformNode
    scene.RemoveNode(demo.fixedLandmarks)
    assert len(summaries()) == 1
    scene.RemoveNode(getattr(demo, side))
    assert summaries() == [] and transform.GetScene() is scene
