import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from slicer.util import arrayFromVolume, getNode

from deepregister import InputError
from DeepRegisterLib import AlignmentLogic, ResultViews
from DeepRegisterLib.nodes.segments import readMask
from host.nodes import (
    as_seen_on,
    bend,
    column,
    distances,
    pose,
    put_under,
    save_and_reopen,
    side_of,
    world_points,
)

HALF_VOXEL_MM = 3.0


def make_oblique(demo):
    """The fixed scan also becomes left-handed, by storing its slices in reverse."""
    voxels = arrayFromVolume(demo.fixed)
    slicer.util.updateVolumeFromArray(demo.fixed, voxels[::-1].copy())
    matrix, reverse = vtk.vtkMatrix4x4(), np.diag([1.0, 1, -1, 1])
    reverse[2, 3] = len(voxels) - 1
    demo.fixed.GetIJKToRASMatrix(matrix)
    flipped = slicer.util.arrayFromVTKMatrix(matrix) @ reverse
    demo.fixed.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(flipped))
    for side, turn in (
        ("fixed", pose(20, (5, 9, -7))),
        ("moving", pose(-35, (30, 0, 8), (3, 1, 0))),
    ):
        for node in side_of(demo, side):
            node.ApplyTransform(turn)


def assert_reproduces_warped(demo, result):
    put_under(result.transformNode, demo.moving)
    difference = as_seen_on(demo.moving, result.warpedVolumeNode) - arrayFromVolume(
        result.warpedVolumeNode
    )
    assert np.isfinite(difference).mean() > 0.5
    assert np.nanmax(np.abs(difference)) < 1  # the warped volume is rounded to whole HU


def mean_error_mm(result):
    return result.summary["landmarks"]["after"]["mean_mm"]


def dice_of(name, first, second, reference):
    a, b = (
        slicer.util.arrayFromSegmentBinaryLabelmap(
            node, node.GetSegmentation().GetSegmentIdBySegmentName(name), reference
        )
        > 0
        for node in (first, second)
    )
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def label_map(scene, segmentation, reference):
    node = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    assert slicer.vtkSlicerSegmentationsModuleLogic.ExportVisibleSegmentsToLabelmapNode(
        segmentation, node, reference
    )
    node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
    return node


def test_outputs_agree_with_slicer_on_oblique_grids(logic, demo):
    make_oblique(demo)
    voxels, points = arrayFromVolume(demo.moving).copy(), world_points(demo.movingLandmarks)
    result = logic.register(**demo.byRole(), keepStages=True, inverse=True)

    assert result.succeeded and mean_error_mm(result) < HALF_VOXEL_MM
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
        assert mean_error_mm(result) == pytest.approx(expected, rel=0.15)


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


@pytest.mark.parametrize("parent", [pose(40, (0, 30, 0)), bend()], ids=["linear", "bent"])
def test_initial_transform_stands_in_for_the_parent(logic, demo, parent):
    put_under(parent, demo.moving)
    initial = put_under(pose(5, (3, 2, 1)))
    result = logic.register(demo.fixed, demo.moving, until="fcm", initialTransform=initial)
    found, given = map(slicer.util.arrayFromTransformMatrix, (result.transformNode, initial))
    assert found == pytest.approx(given, abs=1e-6)


def test_overlapping_segments_keep_names_colours_and_both_layers(logic, demo):
    for labels, volume in ((demo.fixedLabels, demo.fixed), (demo.movingLabels, demo.moving)):
        segmentation = labels.GetSegmentation()
        lungs = [
            segmentation.GetSegmentIdBySegmentName(f"{side} lung") for side in ("left", "right")
        ]
        voxels = sum(slicer.util.arrayFromSegmentBinaryLabelmap(labels, i, volume) for i in lungs)
        both = segmentation.AddEmptySegment("both", "<b>lungs", (0.1, 0.2, 0.3))
        segmentation.SeparateSegmentLabelmap(both)
        slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, labels, both, volume)
        assert segmentation.GetNumberOfLayers() == 2
    result = logic.register(**demo.byRole())
    scores = {label["name"]: label["after"]["dice"] for label in result.summary["labels"]["labels"]}
    assert scores.keys() == {"left lung", "right lung", "heart", "<b>lungs"}
    warped = result.warpedLabelsNode.GetSegmentation()
    assert warped.GetSegment(warped.GetSegmentIdBySegmentName("<b>lungs")).GetColor() == (
        0.1,
        0.2,
        0.3,
    )
    for name, dice in scores.items():
        expected = dice_of(name, demo.fixedLabels, result.warpedLabelsNode, demo.fixed)
        assert dice == pytest.approx(expected) and dice > 0.85


def test_label_maps_serve_as_masks_and_as_labels(logic, demo, scene):
    fixed = label_map(scene, demo.fixedLabels, demo.fixed)
    moving = label_map(scene, demo.movingLabels, demo.moving)
    plain = logic.register(
        demo.fixed, demo.moving, until="affine", fixedLabels=fixed, movingLabels=moving
    ).summary
    result = logic.register(
        demo.fixed,
        demo.moving,
        until="affine",
        fixedMask=fixed,
        movingMask=demo.movingLabels,
        fixedLabels=fixed,
        movingLabels=moving,
    )
    assert [label["name"] for label in result.summary["labels"]["labels"]] == ["1", "2", "3"]
    assert not np.allclose(result.summary["affine_lps"], plain["affine_lps"], atol=0.01)
    assert result.summary["labels"]["after"]["dice"] > result.summary["labels"]["before"]["dice"]
    assert result.warpedLabelsNode.IsA("vtkMRMLLabelMapVolumeNode")
    assert set(np.unique(arrayFromVolume(result.warpedLabelsNode))) == {0, 1, 2, 3}


def test_a_moving_label_map_is_not_interpolated(logic, demo, scene):
    fixed = label_map(scene, demo.fixedLabels, demo.fixed)
    moving = label_map(scene, demo.movingLabels, demo.moving)
    arrayFromVolume(moving)[:] *= 10
    warped = logic.register(fixed, moving, until="rigid").warpedVolumeNode
    assert set(np.unique(arrayFromVolume(warped))) == {0, 10, 20, 30}


def test_a_mask_is_the_visible_segments_and_surfaces_stay_surfaces(demo):
    segmentation = demo.fixedLabels.GetSegmentation()
    heart = segmentation.GetSegmentIdBySegmentName("heart")
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(demo.fixedLabels, heart, demo.fixed)
    demo.fixedLabels.GetDisplayNode().SetAllSegmentsVisibility(False)
    with pytest.raises(InputError, match="no visible segment"):
        readMask(demo.fixedLabels)
    demo.fixedLabels.GetDisplayNode().SetSegmentVisibility(heart, True)
    assert readMask(demo.fixedLabels)[0].voxels.sum() == np.count_nonzero(voxels)

    demo.fixedLabels.CreateClosedSurfaceRepresentation()
    demo.fixedLabels.SetSourceRepresentationToClosedSurface()
    demo.fixedLabels.RemoveBinaryLabelmapRepresentation()
    assert readMask(demo.fixedLabels)[0].voxels.sum() == pytest.approx(
        np.count_nonzero(voxels), rel=0.1
    )
    assert not segmentation.ContainsRepresentation("Binary labelmap")


def test_unplaced_landmarks_are_left_out_and_keep_their_rows(logic, demo):
    demo.movingLandmarks.UnsetNthControlPointPosition(1)
    result = logic.register(**demo.byRole(), until="rigid")
    assert result.summary["landmarks"]["unplaced"] == 1
    assert result.landmarkTableNode.GetCellText(
        1, 0
    ) == demo.fixedLandmarks.GetNthControlPointLabel(2)
    assert result.warpedLandmarksNode.GetNumberOfUndefinedControlPoints() == 1


def test_empty_point_lists(logic, demo, scene):
    first, second = (scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode") for _ in range(2))
    with pytest.raises(InputError, match="no landmark is placed"):
        logic.register(demo.fixed, demo.moving, fixedLandmarks=first, movingLandmarks=second)
    result = logic.register(demo.fixed, demo.moving, movingLandmarks=second)
    assert result.warpedLandmarksNode.GetNumberOfControlPoints() == 0


def test_single_slices_stored_as_colour(logic, demo, scene, tmp_path):
    grey = np.clip(arrayFromVolume(demo.fixed)[:, 20] / 8 + 125, 0, 255).astype(np.uint8)
    grey = np.pad(grey, 8)
    fixed, moving = (
        slicer.util.addVolumeFromArray(
            np.stack([pixels] * 3, axis=-1)[None],
            name=name,
            nodeClassName="vtkMRMLVectorVolumeNode",
        )
        for name, pixels in (("a", grey), ("b", np.roll(grey, (3, -4), (0, 1))))
    )
    logic.register(fixed, moving)
    save_and_reopen(scene, tmp_path)
    transform = logic.resultOf(getNode("a"), getNode("b")).transformNode
    assert transform.GetTransformFromParent().TransformPoint(30, 30, 0) == pytest.approx(
        (26, 33, 0), abs=0.3
    )


def test_bad_input_names_its_cause_and_adds_nothing(logic, demo, scene):
    empty = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Empty")
    constant = slicer.util.addVolumeFromArray(np.zeros((8, 8, 8), np.int16))
    demo.movingLandmarks.RemoveNthControlPoint(0)
    count = scene.GetNumberOfNodes()
    for arguments, message in (
        ({"moving": demo.fixed}, "two different scans"),
        ({"moving": empty}, '"Empty" holds no voxels'),
        ({"moving": constant}, "constant"),
        ({"moving": "Exhale"}, "moving must be a vtkMRMLScalarVolumeNode"),
        ({"fixedLandmarks": demo.fixedLandmarks}, "Choose moving landmarks"),
        (demo.byRole(), "30 fixed and 29 moving"),
        ({"untill": "rigid"}, "no setting 'untill'"),
        ({"model": "absent.safetensors"}, "absent.safetensors"),
    ):
        with pytest.raises(InputError, match=message):
            logic.register(**{"fixed": demo.fixed, "moving": demo.moving} | arguments)
    assert scene.GetNumberOfNodes() == count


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
