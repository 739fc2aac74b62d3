import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from deepregister.evaluation.labels import Agreement, label_scores
from deepregister.evaluation.surfaces import Surfaces, surface_distances
from deepregister.evaluation.truth import pair_labels
from deepregister.files.labels import LabelMap, Segment
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform

GRID = Grid.axis_aligned((12, 12, 12), (3, 1, 1))


def slabs(**depths):
    """Label `v7=2` is the one slice at depth 2, with the value 7."""
    voxels = np.zeros(GRID.shape, np.int32)
    for name, depth in depths.items():
        voxels[depth, 2:8, 2:8] = int(name[1:])
    return Image(voxels, GRID)


def scores(fixed, moving, shift_mm=0):
    transform = Transform.from_matrix(affine_matrix(np.eye(3), [0, 0, shift_mm]))
    return label_scores(pair_labels(fixed, moving, GRID, GRID), transform, GRID)


@pytest.mark.parametrize("shape", [(14, 17, 19), (1, 30, 25), (9, 1, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_surface_distances_equal_a_k_d_trees(shape, seed):
    random = np.random.default_rng(seed)
    spacing_mm = random.uniform(0.3, 4, 3)
    maps = [
        ndimage.gaussian_filter(random.normal(size=(6, *shape)), (0, 2, 2, 2)).argmax(0)
        for _ in range(2)
    ]
    maps[0][:, :, 8:] *= maps[0][:, :, 8:] != 1  # a label that lies far from its partner
    maps[1][:, :, :14] *= maps[1][:, :, :14] != 1
    found = surface_distances(*(Surfaces.of(codes, 6) for codes in maps), spacing_mm)
    for value, distances in enumerate(found, 1):
        masks = [(codes == value).squeeze() for codes in maps]
        first, second = (
            np.argwhere((mask & ~ndimage.binary_erosion(mask)).reshape(shape)) * spacing_mm
            for mask in masks
        )
        assert distances[0] == pytest.approx(KDTree(second).query(first)[0])
        assert distances[1] == pytest.approx(KDTree(first).query(second)[0])


def test_known_scores_before_and_after():
    result = scores(slabs(v7=2, v70000=6, v3=10), slabs(v7=4, v70000=8), shift_mm=6)
    assert [label.value for label in result.labels] == [7, 70000]
    assert (result.before, result.after) == (Agreement(0, 6, 6), Agreement(1, 0, 0))
    assert result.unpaired == ("3",)


def test_a_label_that_leaves_the_view_scores_zero():
    assert scores(slabs(v1=2), slabs(v1=2), shift_mm=90).after == Agreement(0, None, None)


def test_segments_meet_by_name_across_values_and_layers():
    fixed = LabelMap((slabs(v1=2, v2=6),), (Segment(1, 0, "liver"), Segment(2, 0, "spleen")))
    moving = LabelMap((slabs(v1=6), slabs(v5=2)), (Segment(1, 0, "Spleen"), Segment(5, 1, "liver")))
    assert [label.after.dice for label in scores(fixed, moving).labels] == [1, 1]


def test_what_lies_beyond_cropped_labels_still_counts():
    cropped = Image(np.ones((1, 6, 6), np.uint8), GRID.region((2, 2, 2), (1, 6, 6)))
    assert scores(cropped, slabs(v1=slice(2, 5))).after.dice == 0.5
