import numpy as np
import pytest

from deepregister.classifier.anatomy import Anatomy
from deepregister.classifier.deformation import Deformation
from deepregister.classifier.frame import layout
from deepregister.errors import InputError
from deepregister.files.labels import LabelMap, Segment
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from engine.classifier.hearts import GRID, heart
from engine.helpers import bent_transform, rotation

NAMES = ("label 1", "label 2")
SQUEEZE = Transform.from_matrix(np.diag([0.8, 0.8, 1, 1]))


def anatomy_of(labels, names=NAMES):
    return Anatomy.of_labels(labels, LabelMap.from_image(labels), names)


def measured(transform, anatomy, reference=None):
    return Deformation.of(transform, anatomy, layout((reference or anatomy).points_mm))


@pytest.mark.parametrize("radius_mm", [10, 16])
def test_a_squeezed_cylinder_has_its_known_strains_whatever_its_size(radius_mm):
    found = measured(SQUEEZE, anatomy_of(heart(0, 1, radius_mm)[2])).statistics()
    expected = {
        "label 2: volume change, median": np.log(0.64),
        "label 2: volume change, spread": 0,
        "label 1: shortening, median": np.log(0.8),
        "label 1: lengthening, median": 0,
        "label 2 | label 1: area change, median": np.log(0.8),
        "label 1 | outside: thickening, median": np.log(0.8),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_no_statistic_tells_the_size_of_a_region():
    small, large = (measured(SQUEEZE, anatomy_of(heart(0, 1, mm)[2])) for mm in (10, 16))
    assert small.statistics() == pytest.approx(large.statistics(), abs=1e-3)


def test_how_the_patient_lay_in_either_scan_does_not_matter():
    labels = heart(0, 1)[2]
    labels.voxels[:, :19] &= 2  # an arc is left of the wall, which gives a direction
    transform, turn = bent_transform(GRID, 4), affine_matrix(rotation(0, 0, 120), [30, -5, 8])
    turned = Image(labels.voxels, Grid(GRID.shape, turn @ GRID.voxel_to_world))
    moved = Transform.from_matrix(affine_matrix(rotation(20, 5, -40), [9, 9, 9]))
    chain = Transform.from_matrix(np.linalg.inv(turn)).then(transform).then(moved)
    first = measured(transform, anatomy_of(labels))
    second = measured(chain, anatomy_of(turned), first.anatomy)
    assert second.statistics() == pytest.approx(first.statistics(), abs=0.01)
    assert np.abs(first.displacements(6)).max() > 0.05
    assert second.displacements(6) == pytest.approx(first.displacements(6), abs=0.015)


def test_a_cropped_segmentation_with_names_and_other_values_gives_the_same():
    fixed, _, labels = heart(0, 1)
    voxels = np.array([0, 9, 4], np.uint8)[labels.voxels[:, 5:-5, 5:-5]]
    layer = Image(voxels, GRID.region((0, 5, 5), voxels.shape))
    segmentation = LabelMap((layer,), (Segment(4, name="Label 2"), Segment(9, name="Segment_1")))
    named, transform = Anatomy.of_labels(fixed, segmentation, NAMES), bent_transform(GRID, 4)
    expected = measured(transform, anatomy_of(labels)).statistics()
    assert measured(transform, named).statistics() == pytest.approx(expected)


@pytest.mark.parametrize(("slices", "blocks"), [(8, 27), (1, 9)])
def test_without_labels_the_regions_are_blocks(slices, blocks):
    fixed = heart(0, 1, grid=GRID.region((0, 0, 0), (slices, 28, 28)))[0]
    found = measured(SQUEEZE, Anatomy.of_image(fixed)).statistics()
    changes = [value for name, value in found.items() if "volume change, median" in name]
    assert changes == pytest.approx([np.log(0.64)] * blocks)


def test_a_named_segment_is_not_taken_for_the_label_of_its_value():
    fixed, _, labels = heart(0, 1)
    drawn = LabelMap((labels,), (Segment(1, name="Wall"), Segment(2, name="Cavity")))
    assert list(Anatomy.of_labels(fixed, drawn, ["cavity"]).borders) == ["cavity | outside"]
    with pytest.raises(InputError, match="needs segments named label 1, label 2"):
        Anatomy.of_labels(fixed, drawn, NAMES)


def test_a_missing_region_is_named():
    with pytest.raises(InputError, match="has no label 3"):
        anatomy_of(heart(0, 1)[2], (*NAMES, "label 3"))
