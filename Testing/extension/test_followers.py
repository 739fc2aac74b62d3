"""Further nodes that move with the moving scan, and what DICOM export needs of a transform."""

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromModelPoints, arrayFromVolume, getNode
from vtk.util.numpy_support import vtk_to_numpy

from deepregister import InputError
from DeepRegisterLib import ResultViews
from host.nodes import (
    as_seen_on,
    bend,
    dice_of,
    distances,
    label_map,
    make_oblique,
    pose,
    put_under,
    rings,
    save_and_reopen,
    side_of,
    sphere,
    structure_set,
    world_points,
)

CENTER = (20.0, 10.0, 5.0)


@pytest.fixture
def dose(scene):
    """A smooth peak on a coarse grid of its own, marked as SlicerRT marks a dose."""
    offsets = np.moveaxis(np.indices((21, 21, 21)), 0, -1) * 8.0 - 80
    node = slicer.util.addVolumeFromArray(
        (60 * np.exp(-(offsets**2).sum(axis=-1) / 1500)).astype(np.float32), name="Dose"
    )
    node.SetSpacing(8, 8, 8)
    node.SetOrigin(np.subtract(CENTER, 80))
    units = slicer.vtkCodedEntry()
    units.SetValueSchemeMeaning("Gy", "UCUM", "gray")
    node.SetVoxelValueUnits(units)
    node.SetAttribute("DicomRtImport.DoseVolume", "1")
    node.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
    node.GetDisplayNode().SetApplyThreshold(True)
    return node


@pytest.fixture
def model(scene):
    return slicer.modules.models.logic().AddModel(sphere(CENTER, 25))


@pytest.fixture
def line(scene):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", "Needle")
    node.AddControlPoint(CENTER, "tip")
    node.AddControlPoint((60, 40, -20), "entry")
    node.SetLocked(True)
    return node


def assert_shows_the_same(copy, source):
    seen = np.nan_to_num(as_seen_on(source, copy))
    assert seen.max() > 50 and np.abs(seen - arrayFromVolume(copy)).max() < 1


@pytest.mark.parametrize(
    "parent", [None, pose(25, (10, -5, 8)), bend()], ids=["plain", "linear", "bent"]
)
def test_copies_lie_where_slicer_shows_their_sources_under_the_result(
    logic, demo, dose, model, line, parent
):
    if parent:
        put_under(parent, *side_of(demo, "moving"), dose, model, line)
    points = arrayFromModelPoints(model).copy()
    result = logic.register(demo.fixed, demo.moving, alsoMove=[dose, model, line])
    assert result.summary["notes"] == []
    assert np.array_equal(arrayFromModelPoints(model), points)

    put_under(result.transformNode, dose, model, line)
    assert_shows_the_same(result.moved(dose), dose)
    assert distances(result.moved(line), line).max() < 0.05
    model.HardenTransform()
    assert arrayFromModelPoints(result.moved(model)) == pytest.approx(
        arrayFromModelPoints(model), abs=0.05
    )
    assert np.abs(arrayFromModelPoints(model) - points).max() > 3


def test_copies_keep_units_names_and_colours(logic, demo, dose, model, line, scene):
    tree = scene.GetSubjectHierarchyNode()
    study = tree.CreateStudyItem(tree.CreateSubjectItem(tree.GetSceneItemID(), "patient"), "plan")
    tree.CreateItem(study, dose)
    model.GetDisplayNode().SetColor(0.25, 0.5, 0.75)
    labels = label_map(scene, demo.movingLabels, demo.moving)
    followers = [dose, model, line, demo.movingLabels, labels]
    result = logic.register(demo.fixed, demo.moving, alsoMove=followers)

    copy = result.moved(dose)
    assert copy.GetName() == "Dose registered"
    assert copy.GetVoxelValueUnits().GetCodeValue() == "Gy"
    assert copy.GetAttribute("DicomRtImport.DoseVolume") == "1"
    assert copy.GetAttribute("DICOM.instanceUIDs") is None
    assert tree.GetItemParent(tree.GetItemByDataNode(copy)) == study
    display = copy.GetDisplayNode()
    assert display.GetColorNodeID().endswith("Rainbow") and display.GetApplyThreshold()
    assert result.moved(model).GetDisplayNode().GetColor() == (0.25, 0.5, 0.75)
    assert result.moved(line).IsA("vtkMRMLMarkupsLineNode")
    assert result.moved(line).GetNthControlPointLabel(1) == "entry"
    assert dice_of("heart", demo.fixedLabels, result.moved(demo.movingLabels), demo.fixed) > 0.85
    assert set(np.unique(arrayFromVolume(result.moved(labels)))) == {0, 1, 2, 3}

    ResultViews(result).show(before=True)
    assert model.GetDisplayVisibility() and not result.moved(model).GetDisplayVisibility()


def test_structure_sets_follow_as_surfaces_or_as_voxels(logic, demo, scene, tmp_path):
    contours = rings([(*CENTER[:2], CENTER[2] + step, 25) for step in range(-18, 19, 6)])
    alone = structure_set({"PTV": {"Planar contour": contours}})
    both = structure_set(
        {"PTV": {"Planar contour": contours, "Closed surface": sphere(CENTER, 25)}}
    )
    result = logic.register(demo.fixed, demo.moving, until="affine", alsoMove=[alone, both])
    center = result.transformNode.GetTransformToParent().TransformPoint(CENTER)
    assert both.GetSegmentation().GetSourceRepresentationName() == "Planar contour"

    surface = result.moved(both).GetSegmentation().GetNthSegment(0)
    assert (surface.GetName(), surface.GetColor()) == ("PTV", (0.25, 0.5, 0.75))
    points = vtk_to_numpy(surface.GetRepresentation("Closed surface").GetPoints().GetData())
    assert points.mean(axis=0) == pytest.approx(center, abs=0.01)
    filled = result.moved(alone)
    key = filled.GetSegmentation().GetSegmentIdBySegmentName("PTV")
    assert filled.GetSegmentCenterRAS(key) == pytest.approx(center, abs=3)


def test_a_rerun_updates_the_copies_also_in_a_reopened_scene(
    logic, demo, dose, line, scene, tmp_path
):
    own = put_under(pose(0, (6, 0, 0)), dose)  # as between a PET and its CT
    result = logic.register(demo.fixed, demo.moving, until="rigid", alsoMove=[line, dose])
    put_under(result.transformNode, demo.moving, own)
    save_and_reopen(scene, tmp_path)

    fixed, moving, dose = map(getNode, ("Inhale", "Exhale", "Dose"))
    copy = logic.resultOf(fixed, moving).moved(dose)
    result = logic.register(fixed, moving, until="affine", alsoMove=[dose])
    assert result.moved(dose) is copy and scene.GetFirstNodeByName("Needle registered") is None
    assert_shows_the_same(copy, dose)


def test_nodes_are_moved_afterwards_without_another_run(logic, demo, dose, line):
    result = logic.register(demo.fixed, demo.moving, alsoMove=[line])
    summary, before = result.summary, world_points(result.moved(line))
    (copy,) = logic.move(result, [dose])
    assert result.summary == summary and list(result.inputs.alsoMove) == [line, dose]
    assert np.array_equal(world_points(result.moved(line)), before)
    put_under(result.transformNode, dose)
    assert_shows_the_same(copy, dose)


def test_what_cannot_follow_is_named(logic, demo, dose, scene):
    field = slicer.util.addVolumeFromArray(
        np.ones((4, 4, 4, 3)), name="Field", nodeClassName="vtkMRMLVectorVolumeNode"
    )
    for followers, message in (
        ([demo.fixed], "is the fixed scan"),
        ([field], '"Field" has several values'),
        ([scene.AddNewNodeByClass("vtkMRMLTableNode")], "each of alsoMove must be"),
        (dose, "must be a list"),
    ):
        with pytest.raises(InputError, match=message):
            logic.register(demo.fixed, demo.moving, alsoMove=followers)
    put_under(pose(5, (9, 0, 0)), demo.moving)
    notes = logic.register(demo.fixed, demo.moving, until="fcm", alsoMove=[dose]).summary["notes"]
    assert '"Dose" is not under the same transform' in notes[0]


def test_the_transform_is_as_slicerrt_needs_it_for_export(logic, demo, scene, tmp_path):
    """SlicerRT follows two references, and has Slicer sample a deformation on the fixed scan."""
    make_oblique(demo)
    logic.register(demo.fixed, demo.moving, inverse=True)
    save_and_reopen(scene, tmp_path)
    fixed, moving = getNode("Inhale"), getNode("Exhale")
    result = logic.resultOf(fixed, moving)
    for node, scans in (
        (result.transformNode, [fixed, moving]),
        (result.inverseNode, [moving, fixed]),
    ):
        roles = "spatialRegistrationFixed", "spatialRegistrationMoving"
        assert [node.GetNodeReference(role) for role in roles] == scans

    grid = slicer.modules.transforms.logic().ConvertToGridTransform(result.transformNode, fixed)
    for point in world_points(getNode("Inhale landmarks")):
        assert grid.GetTransformFromParent().TransformPoint(point) == pytest.approx(
            result.transformNode.GetTransformFromParent().TransformPoint(point), abs=0.5
        )
