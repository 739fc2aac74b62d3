import numpy as np
import pytest

from deepregister.evaluation.jacobian import JacobianSummary, jacobian_map
from deepregister.geometry import resampling
from deepregister.geometry.transform import DisplacementField, Transform
from engine.helpers import bent_transform, oblique_grid

GRID = oblique_grid((20, 10, 11), mirrored=True)


@pytest.mark.parametrize("inverted", [False, True])
def test_the_map_equals_differences_of_the_mapped_points(monkeypatch, inverted):
    monkeypatch.setattr(resampling, "SLAB_VOXELS", 1)  # three slabs, so that their seams are tested
    transform = bent_transform(GRID).inverse() if inverted else bent_transform(GRID)
    steps = np.stack(np.gradient(transform.map_points(GRID.points_mm()), axis=(0, 1, 2)), axis=-1)
    expected = np.linalg.det(steps) / np.linalg.det(GRID.voxel_to_world)
    assert jacobian_map(transform, GRID).voxels == pytest.approx(expected, abs=1e-3)


def test_an_affine_has_one_value():
    transform = Transform.from_matrix(np.diag([2.0, 1.5, 1, 1]))
    assert JacobianSummary.of(jacobian_map(transform, GRID)) == JacobianSummary(3, 3, 0, 0)


def test_folded_voxels_are_counted():
    vectors_mm = np.zeros((3, *GRID.shape), np.float32)
    vectors_mm[:, 10:] = -3 * GRID.voxel_to_world[:3, 0, None, None, None]
    summary = JacobianSummary.of(
        jacobian_map(Transform((DisplacementField(vectors_mm, GRID),)), GRID)
    )
    assert (summary.folded_share, summary.min) == (2 / 20, pytest.approx(-0.5, abs=1e-4))
