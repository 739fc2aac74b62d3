"""Segmentations that are held as contours or surfaces, as SlicerRT imports them."""

import numpy as np
import pytest
import slicer
import vtk

from deepregister import InputError
from DeepRegisterLib.nodes.segments import readSegments
from host.nodes import pose, rings, sphere, structure_set

CONTOUR, SURFACE = "Planar contour", "Closed surface"


@pytest.fixture
def scan(scene):
    """Voxels of 1 x 1 x 2 mm, with slices at even heights."""
    node = slicer.util.addVolumeFromArray(np.zeros((4, 4, 4)))
    node.SetSpacing(1, 1, 2)
    return node


def measured(labels):
    """Each segment's volume in mm³ and its centroid in RAS."""
    facts = {}
    for segment in labels.segments:
        layer = labels.layers[segment.layer]
        inside = np.argwhere(layer.voxels == segment.value)
        centroid = layer.grid.to_world(inside.mean(axis=0)) * (-1, -1, 1)
        facts[segment.name] = len(inside) * layer.grid.spacing_mm.prod(), centroid
    return facts


def cylinder(heights, radius=20):
    return [(5, -8, height, radius) for height in heights]


@pytest.mark.parametrize(
    ("circles", "volume_over_pi", "height"),
    [
        (cylinder(range(0, 20, 2)), 400 * 20, 9),
        (cylinder(range(0, 20, 2)) + cylinder(range(0, 20, 2), 10), 300 * 20, 9),
        (cylinder([0, 2, 4, 30, 32, 34]), 400 * 12, 17),
        (cylinder([0, 6, 12, 18, 20, 22, 24]), 400 * 28, 11),
        (cylinder([4]), 400 * 2, 4),
        (cylinder([4.7]), 400 * 2, 4),
    ],
    ids=["solid", "with a hole", "two lesions", "uneven slices", "one slice", "between slices"],
)
def test_contours_are_filled(scan, circles, volume_over_pi, height):
    node = structure_set({"PTV": {CONTOUR: rings(circles)}}, scan)
    volume, centroid = measured(readSegments(node))["PTV"]
    assert volume == pytest.approx(np.pi * volume_over_pi, rel=0.02)
    assert centroid == pytest.approx([5, -8, height], abs=0.1)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize("turn", [pose(90, (0, 0, 0), (1, 0, 0)), pose(35, (4, 9, -3))])
def test_contours_in_other_planes_than_the_slices(scan, turn):
    node = structure_set({"PTV": {CONTOUR: rings(cylinder(range(0, 21, 3)), turn)}})
    volume, centroid = measured(readSegments(node, scan=scan))["PTV"]
    assert volume == pytest.approx(np.pi * 400 * 21, rel=0.02)
    assert centroid == pytest.approx(turn.TransformPoint(5, -8, 9), abs=0.3)


def test_structures_overlap_and_may_be_empty(scan):
    contours = {
        "body": rings(cylinder(range(0, 20, 2), 30)),
        "empty": vtk.vtkPolyData(),
        "GTV": rings(cylinder([4, 6, 8], 12)),
    }
    node = structure_set({name: {CONTOUR: data} for name, data in contours.items()}, scan)
    volumes = {name: volume for name, (volume, _) in measured(readSegments(node)).items()}
    assert volumes == pytest.approx({"body": np.pi * 900 * 20, "GTV": np.pi * 144 * 6}, rel=0.04)
    assert list(measured(readSegments(node, names=["GTV"]))) == ["GTV"]
    with pytest.raises(InputError, match='no segment called "CTV"'):
        readSegments(node, names=["CTV"])
    with pytest.raises(InputError, match="empty"):
        readSegments(node, names=["empty"])


def test_the_surface_that_the_user_sees_goes_before_its_contours(scan):
    node = structure_set({"PTV": {CONTOUR: rings(cylinder([0])), SURFACE: sphere((1, 2, 3), 20)}})
    labels = readSegments(node, scan=scan)
    volume, centroid = measured(labels)["PTV"]
    assert volume == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.03)
    assert centroid == pytest.approx([1, 2, 3], abs=0.3)
    assert labels.layers[0].grid.spacing_mm == pytest.approx([2, 1, 1])
