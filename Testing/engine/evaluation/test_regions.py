import numpy as np
import pytest

from deepregister.evaluation.jacobian import jacobian_map
from deepregister.evaluation.regions import regional_change
from deepregister.files.labels import LabelMap, Segment
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from engine.helpers import oblique_grid

GRID = oblique_grid((10, 10, 10), (3, 2, 1.5), mirrored=True)  # 9 mm³ a voxel


def slab(start, stop, value):
    voxels = np.zeros(GRID.shape, np.int16)
    voxels[start:stop] = value
    return voxels


def test_each_label_gets_the_sum_of_its_determinants():
    jacobian = Image(1 + (slab(0, 1, -7) + slab(1, 2, -5) + slab(5, 10, 2)) / 10, GRID)
    labels = LabelMap.from_image(Image(slab(0, 2, 300) + slab(5, 8, 4), GRID).reoriented())
    lung, ventricle = regional_change(jacobian, labels)
    assert (lung.name, lung.fixed_ml, lung.change_ml) == ("4", *map(pytest.approx, (2.7, 0.54)))
    assert (ventricle.moving_ml, ventricle.change_percent) == pytest.approx((0.72, -60))
    spread = ventricle.jacobian_min, ventricle.jacobian_max, ventricle.jacobian_sd
    assert spread == pytest.approx((0.3, 0.5, 0.1))


def test_segments_may_overlap_and_empty_ones_are_left_out():
    layers = tuple(Image(voxels, GRID) for voxels in (slab(0, 4, 1), slab(2, 4, 1), slab(0, 0, 1)))
    segments = Segment(1, 0, "lung"), Segment(1, 1, "lobe"), Segment(1, 2, "empty")
    changes = regional_change(Image(np.ones(GRID.shape), GRID), LabelMap(layers, segments))
    assert {each.name: each.fixed_ml for each in changes} == pytest.approx(
        {"lung": 3.6, "lobe": 1.8}
    )


@pytest.mark.parametrize(("dimension", "moving_ml"), [(3, 13.5), (2, None)])
def test_without_labels_the_image_is_the_region(dimension, moving_ml):
    transform = Transform.from_matrix(np.diag([1.5, 1, 1, 1]), dimension)
    (whole,) = regional_change(jacobian_map(transform, GRID))
    assert (whole.change_percent, whole.moving_ml) == pytest.approx((50, moving_ml))
