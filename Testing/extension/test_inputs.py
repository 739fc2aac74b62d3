"""The kinds of nodes that a registration accepts, and those that it refuses."""

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromVolume, getNode

from deepregister import InputError
from DeepRegisterLib.nodes.segments import readMask
from host.nodes import (
    dice_of,
    label_map,
    save_and_reopen,
)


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
