"""A box, rigid structures and guides, on a result that is there already."""

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromSegmentBinaryLabelmap, arrayFromVolume, getNode

from deepregister import InputError
from DeepRegisterLib.steering import addBox, addGuideLists, placeGuide
from host.nodes import (
    bend,
    distances,
    pose,
    put_under,
    save_and_reopen,
    side_of,
    world_points,
)

HALF_VOXEL_MM = 3.0
NUDGE_MM = np.array([0.0, 0.0, 9.0])


def to_moving(result, points):
    transform = result.transformNode.GetTransformFromParent()
    return np.array([transform.TransformPoint(point) for point in points])


def guide_pair(scene, fixed_point, moving_point):
    lists = addGuideLists(scene)
    for node, point in zip(lists, (fixed_point, moving_point), strict=True):
        node.AddControlPoint(list(point), "G1")
    return dict(zip(("fixedGuides", "movingGuides"), lists, strict=True))


@pytest.mark.parametrize("parent", [pose(20, (9, 0, -5)), bend()], ids=["linear", "bent"])
def test_guides_pull_and_no_error_is_reported_on_them(logic, demo, scene, parent):
    fixed_point, moving_point = (
        world_points(node)[4] for node in (demo.fixedLandmarks, demo.movingLandmarks)
    )
    guides = guide_pair(scene, fixed_point, moving_point + NUDGE_MM)
    put_under(parent, *side_of(demo, "moving"), guides["movingGuides"])
    result = logic.correct(logic.register(**demo.byRole()), **guides)

    assert (
        np.linalg.norm(to_moving(result, [fixed_point]) - moving_point - NUDGE_MM) < HALF_VOXEL_MM
    )
    assert result.summary["jacobian"]["folded_voxels"] == 0
    table = result.landmarkTableNode
    names = [table.GetCellText(row, 0) for row in range(table.GetNumberOfRows())]
    assert len(names) == 29 and demo.fixedLandmarks.GetNthControlPointLabel(4) not in names
    assert result.get("linesAfter").GetPolyData().GetNumberOfLines() == 29


def test_guides_also_steer_a_first_run_of_a_bent_scan(logic, demo, scene):
    point = world_points(demo.movingLandmarks)[4] + NUDGE_MM
    guides = guide_pair(scene, world_points(demo.fixedLandmarks)[4], point)
    put_under(bend(), demo.moving, guides["movingGuides"])
    result = logic.register(demo.fixed, demo.moving, **guides)
    put_under(result.transformNode, guides["movingGuides"])
    assert distances(*guides.values()) < HALF_VOXEL_MM


def test_a_point_that_once_steered_stays_out_of_the_errors(logic, demo, scene, tmp_path):
    guides = guide_pair(
        scene, *(world_points(n)[4] for n in (demo.fixedLandmarks, demo.movingLandmarks))
    )
    name, other = map(demo.fixedLandmarks.GetNthControlPointLabel, (4, 5))
    logic.register(**demo.byRole(), **guides)
    scene.RemoveNode(guides["movingGuides"])
    save_and_reopen(scene, tmp_path)

    result = logic.resultOf(getNode("Inhale"), getNode("Exhale"))
    logic.saveReport(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f">{name}<" not in page and f">{other}<" in page
    result = logic.correct(result, fixedGuides=None, movingGuides=None)
    assert result.summary["landmarks"]["steered"] == 1
    inputs = result.inputs.byRole()
    onward = logic.register(**inputs, initialTransform=result.transformNode, until="fcm")
    assert onward.summary["landmarks"]["steered"] == 1
    assert logic.register(**inputs, until="rigid").summary["landmarks"]["steered"] == 0


def test_landmarks_that_are_also_the_guides_measure_nothing(logic, demo):
    guides = {"fixedGuides": demo.fixedLandmarks, "movingGuides": demo.movingLandmarks}
    result = logic.correct(logic.register(**demo.byRole(), until="affine"), **guides)
    assert result.summary["landmarks"] is None and result.landmarkTableNode is None
    assert [check["name"] for check in result.checks()] == ["Folding"]


@pytest.mark.parametrize("way", ["buttons", "own list"])
def test_guides_placed_on_the_registered_scan_stay_on_their_anatomy(logic, demo, scene, way):
    result = logic.register(demo.fixed, demo.moving)
    point = world_points(demo.fixedLandmarks)[4]
    anatomy = to_moving(result, [point + NUDGE_MM])
    if way == "buttons":
        lists = addGuideLists(scene)
        for side, node, place in zip(
            ("fixed", "moving"), lists, (point, point + NUDGE_MM), strict=True
        ):
            node.SetNthControlPointPositionWorld(placeGuide(result, side, *lists), place)
        guides = {"fixedGuides": lists[0], "movingGuides": lists[1]}
    else:
        put_under(result.transformNode, demo.moving)
        guides = guide_pair(scene, point, point + NUDGE_MM)
    for _ in range(2):
        result = logic.correct(result, **guides)
        assert np.linalg.norm(to_moving(result, [point]) - anatomy) < HALF_VOXEL_MM
        assert distances(*guides.values()) < HALF_VOXEL_MM
    if way == "buttons":
        result = logic.register(
            demo.fixed, demo.moving, **guides, initialTransform=result.transformNode
        )
        assert np.linalg.norm(to_moving(result, [point]) - anatomy) < HALF_VOXEL_MM
        assert guides["movingGuides"].GetParentTransformNode() is result.transformNode


def test_a_box_gives_the_rigid_motion_of_what_is_in_it(logic, demo, scene):
    """The upper half of the scan is shifted one way, and the lower half the other."""
    voxels = arrayFromVolume(demo.fixed)
    half = len(voxels) // 2
    halves = np.roll(voxels[:half], -1, axis=2), np.roll(voxels[half:], 2, axis=2)
    slicer.util.updateVolumeFromArray(demo.moving, np.concatenate(halves))
    bounds = np.zeros(6)
    demo.fixed.GetRASBounds(bounds)
    center, size = (bounds[::2] + bounds[1::2]) / 2, bounds[1::2] - bounds[::2]
    box = addBox(demo.fixed)
    box.SetCenter(0, 0, 0)
    box.SetSize(0.8 * size[0], 0.4 * size[2], 0.8 * size[1])
    result = logic.register(demo.fixed, demo.moving, until="rigid")
    ijk_to_ras = np.eye(3)
    demo.fixed.GetIJKToRASDirections(ijk_to_ras)
    for sign, shift_voxels in ((1, 2), (-1, -1)):
        middle = center + sign * ijk_to_ras[:, 2] * size[2] / 4
        put_under(pose(90, middle, (1, 0, 0)), box)
        result = logic.correct(result, box=box, until="rigid")
        assert result.transformNode.IsLinear()
        shift = to_moving(result, [middle])[0] - middle
        assert shift == pytest.approx(ijk_to_ras[:, 0] * 6 * shift_voxels, abs=1)


def test_a_correction_in_a_box_leaves_the_rest_and_can_be_undone(logic, demo, scene, tmp_path):
    result = logic.register(**demo.byRole())
    points, first = world_points(demo.fixedLandmarks), result.summary
    before = to_moving(result, points)
    box = addBox(demo.fixed)
    box.SetCenter(points[4])
    box.SetSize(50, 50, 50)
    result = logic.correct(result, box=box, **guide_pair(scene, points[4], before[4] + NUDGE_MM))
    change = np.linalg.norm(to_moving(result, points) - before, axis=1)
    far = np.abs(points - points[4]).max(axis=1) > 80
    assert change[4] > 6 and far.sum() > 5 and change[far].max() < 0.2

    save_and_reopen(scene, tmp_path)
    result = logic.undo(logic.resultOf(getNode("Inhale"), getNode("Exhale")))
    assert to_moving(result, points) == pytest.approx(before, abs=1e-3)
    errors = [summary["landmarks"]["after"]["mean_mm"] for summary in (result.summary, first)]
    assert errors[0] == pytest.approx(errors[1], abs=1e-3)
    assert result.summary["stages"] == first["stages"] and result.uncorrectedNode is None
    with pytest.raises(InputError, match="no correction to undo"):
        logic.undo(result)


def test_only_the_named_structures_are_kept_rigid(logic, demo):
    result = logic.register(demo.fixed, demo.moving)
    result = logic.correct(result, keepRigid=demo.fixedLabels, rigidNames=["left lung"])
    jacobian = arrayFromVolume(logic.startJacobian(result).wait())
    segmentation, medians = demo.fixedLabels.GetSegmentation(), {}
    for name in ("left lung", "right lung"):
        key = segmentation.GetSegmentIdBySegmentName(name)
        inside = arrayFromSegmentBinaryLabelmap(demo.fixedLabels, key, demo.fixed) > 0
        medians[name] = np.median(np.abs(jacobian[inside] - 1))
    assert medians["left lung"] < 0.02 and medians["right lung"] > 0.08


def test_bad_corrections_name_their_cause(logic, demo, scene):
    result = logic.register(demo.fixed, demo.moving, until="rigid")
    fixed, moving = addGuideLists(scene)
    fixed.AddControlPoint([0, 0, 0])
    flat = scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    outside, inverted = addBox(demo.fixed), addBox(demo.fixed)
    outside.SetCenter(900, 0, 0)
    inverted.SetInsideOut(True)
    for options, message in (
        ({"fixedGuides": fixed}, "Guides come in pairs"),
        ({"fixedGuides": fixed, "movingGuides": fixed}, "two different lists"),
        ({"fixedGuides": fixed, "movingGuides": moving}, "1 fixed and 0 moving"),
        ({"box": flat}, "no volume"),
        ({"box": outside}, "box holds 0 voxels"),
        ({"box": inverted}, "inside out"),
        ({"keepRigid": demo.fixedLabels, "rigidNames": []}, "Tick the structures"),
        ({"keepRigid": demo.fixedLabels, "rigidNames": ["femur"]}, 'no segment called "femur"'),
        ({"keepRigid": demo.movingLabels, "alsoMove": [demo.movingLabels]}, "on the fixed scan"),
        ({"stiffness": "hard"}, "choose from soft"),
    ):
        with pytest.raises(InputError, match=message):
            logic.correct(result, **options)
    put_under(result.transformNode, demo.moving)
    with pytest.raises(InputError, match="drawn on the registered scan"):
        logic.correct(result, movingLabels=demo.movingLabels)
