"""4D: a chest that slides up by a known number of voxels in each frame."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from slicer.util import arrayFromSegmentBinaryLabelmap, arrayFromVolume, getNode

from deepregister import InputError
from DeepRegisterLib import SequenceLogic
from host.nodes import SLIDES, as_seen_on, column, pose, put_under, save_and_reopen, sliding


@pytest.fixture
def logic(scene):
    return SequenceLogic(scene)


@pytest.fixture
def sequence(demo):
    return sliding(demo.fixed)


def heart(segmentation, scan, name="heart"):
    key = segmentation.GetSegmentation().GetSegmentIdBySegmentName(name)
    return arrayFromSegmentBinaryLabelmap(segmentation, key, scan) > 0


def overlap(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def assert_plays(result, drawn, reference):
    """On each frame the contours are where they slid to, and the transform undoes the slide."""
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(result.sequence)
    scan = browser.GetProxyNode(result.sequence)
    for index, slide in enumerate(SLIDES):
        browser.SetSelectedItemNumber(index)
        assert overlap(heart(result.segmentationNode, reference), np.roll(drawn, slide, 0)) > 0.97
        result.holdStill()
        difference = as_seen_on(scan, reference) - arrayFromVolume(reference)
        assert np.nanmean(np.abs(difference[4:-4])) < 10
        result.holdStill(False)


def test_contours_transforms_union_and_motion(logic, sequence, demo, scene, tmp_path):
    drawn = heart(demo.fixedLabels, demo.fixed)
    result = logic.register(sequence, 1, contours=demo.fixedLabels, names=["heart"], inverse=True)
    assert result.succeeded and result.segmentationNode.GetSegmentation().GetNumberOfSegments() == 1
    assert_plays(result, drawn, demo.fixed)
    swept = np.any([np.roll(drawn, slide, 0) for slide in SLIDES], axis=0)
    assert overlap(heart(result.unionNode, demo.fixed, "heart ITV"), swept) > 0.97
    table = result.motionTableNode
    assert column(table, "heart: dz (mm)") == pytest.approx(np.multiply(SLIDES, 6), abs=0.5)
    assert column(table, "heart: volume (ml)") == pytest.approx(drawn.sum() * 0.216, rel=0.03)
    line = result.motionPlotNode.GetNthPlotSeriesNode(0)
    assert (line.GetName(), line.GetYColumnName()) == ("heart", "heart: shift (mm)")

    save_and_reopen(scene, tmp_path)
    result = logic.resultOf(getNode("Breathing"))
    assert_plays(result, drawn, getNode("Inhale"))
    moved = result.inverseNode.GetTransformToParent().TransformPoint(0, 0, 0)
    assert moved == pytest.approx((0, 0, 6 * SLIDES[-1]), abs=1)
    logic.saveReport(result, tmp_path / "report.html", case_name="Case 12")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Case 12" in page and "heart" in page and "left lung" not in page
    contours = result.contoursNode
    again = logic.register(result.sequence, 1, contours=getNode("Inhale segments"), until="rigid")
    assert again.contoursNode is contours


def test_a_sequence_under_a_transform_keeps_its_outputs_with_it(logic, sequence, demo):
    drawn = heart(demo.fixedLabels, demo.fixed)
    parent = put_under(
        pose(30, (20, 0, 5)), getNode("Breathing scan"), demo.fixed, demo.fixedLabels
    )
    result = logic.register(sequence, 1, contours=demo.fixedLabels, until="rigid")
    result.holdStill()
    result = logic.register(sequence, 1, contours=demo.fixedLabels, until="rigid")
    assert result.isHeldStill and result.unionNode.GetParentTransformNode() is parent
    result.holdStill(False)
    assert_plays(result, drawn, demo.fixed)


def test_reruns_remove_stale_outputs_and_spare_edited_ones(logic, sequence, demo, scene, tmp_path):
    options = {"contours": demo.fixedLabels, "until": "rigid"}
    result = logic.register(sequence, 1, **options, inverse=True)
    count = scene.GetNumberOfNodes()
    result = logic.register(sequence, 1, **options, inverse=True)
    assert scene.GetNumberOfNodes() == count

    browser, edited = getNode("Breathing browser"), result.segmentationNode
    key = edited.GetSegmentation().GetSegmentIdBySegmentName("heart")
    browser.SetSelectedItemNumber(2)
    voxels = heart(edited, demo.fixed)
    voxels[0, 0, 0] = True
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.view(np.uint8), edited, key, demo.fixed)
    browser.SetSelectedItemNumber(0)
    result = logic.register(sequence, 1, until="rigid")
    assert set(result.outputs()) == {"transforms", "transformsProxy"}
    assert browser.GetNumberOfSynchronizedSequenceNodes(True) == 3
    browser.SetSelectedItemNumber(2)
    assert np.array_equal(heart(edited, demo.fixed), voxels)

    result = logic.register(sequence, 1, contours=edited, until="rigid")  # not as on frame 2
    browser.SetSelectedItemNumber(1)
    assert np.array_equal(heart(result.segmentationNode, demo.fixed), heart(edited, demo.fixed))
    edited.GetSegmentation().RemoveSegment(key)
    with pytest.raises(InputError, match="have changed"):
        logic.saveReport(result, tmp_path / "report.html")
    scene.RemoveNode(sequence)
    assert result.node.GetScene() is None


def test_a_4d_file_is_loaded_as_a_sequence(logic, tmp_path):
    frames = np.arange(3 * 4 * 5 * 6, dtype=np.int16).reshape(3, 4, 5, 6)
    image = sitk.GetImageFromArray(frames, isVector=False)
    image.SetSpacing((1, 2, 3, 1))
    image.SetOrigin((10, 20, 30, 0))
    sitk.WriteImage(image, tmp_path / "cine.nii.gz")
    sequence = logic.load(tmp_path / "cine.nii.gz")
    last = sequence.GetNthDataNode(2)
    assert sequence.GetName() == "cine" and np.array_equal(arrayFromVolume(last), frames[2])
    assert (last.GetSpacing(), last.GetOrigin()) == ((1, 2, 3), (-10, -20, 30))
    sitk.WriteImage(image[..., 0], tmp_path / "one.nii.gz")
    with pytest.raises(InputError, match="no second frame"):
        logic.load(tmp_path / "one.nii.gz")


def test_bad_input_names_its_cause(logic, sequence, demo, scene):
    empty = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Empty")
    for arguments, message in (
        ({"sequence": demo.fixed}, "must be a vtkMRMLSequenceNode"),
        ({"sequence": empty}, '"Empty" is not a sequence of two or more scans'),
        ({"reference": 3}, "the frames are 0 to 2"),
        ({"contours": demo.fixedLabels, "names": ["GTV"]}, 'no segment called "GTV"'),
        ({"contours": demo.fixedLabels, "names": []}, "Tick the structures"),
    ):
        with pytest.raises(InputError, match=message):
            logic.register(**{"sequence": sequence, "reference": 0} | arguments)
    assert logic.resultOf(sequence) is None
