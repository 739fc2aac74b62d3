import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.geometry.transform import Transform
from engine.helpers import bent_transform, oblique_grid

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_grid(rng):
    """Oblique, anisotropic, far from the origin, and left-handed half of the time."""
    steps = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.5, 4, 3)
    steps *= rng.choice([-1, 1], 3)
    shape = tuple(rng.integers(4, 12, 3).tolist())
    return Grid(shape, affine_matrix(steps, rng.uniform(-500, 500, 3)))


def points_in(grid, rng, count=200):
    return grid.to_world(rng.uniform(0, 1, (count, 3)) * (np.array(grid.shape) - 1))


def test_axis_aligned_grids_run_along_z_y_x():
    grid = Grid.axis_aligned((4, 5, 6), (3, 2, 1), (10, 20, 30))
    np.testing.assert_allclose(grid.to_world([1, 1, 1]), [11, 22, 33])
    np.testing.assert_allclose(grid.extent_mm, [12, 10, 6])


@seeded
@given(generators)
def test_resizing_keeps_the_field_of_view(rng):
    grid = random_grid(rng)
    np.testing.assert_allclose(grid.resized(rng.integers(1, 20, 3)).corners_mm, grid.corners_mm)


def test_coarsening_shrinks_the_finest_axes_first():
    assert Grid.axis_aligned((10, 64, 64), (10, 1, 1)).coarsened(4).shape == (10, 16, 16)


@seeded
@given(generators)
def test_reorienting_keeps_each_voxel_where_it_is(rng):
    grid = random_grid(rng)
    image = Image(grid.points_mm() @ [1, 2, 3], grid).reoriented()
    np.testing.assert_allclose(image.voxels, image.grid.points_mm() @ [1, 2, 3], atol=1e-9)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_every_storage_order_reorients_alike(order):
    grid = oblique_grid()
    image = Image(np.random.default_rng(0).random(grid.shape), grid)
    voxels = image.voxels[::-1].transpose(order)
    flip = affine_matrix(np.diag([-1, 1, 1])[:, order], [grid.shape[0] - 1, 0, 0])
    stored = Image(voxels, Grid(voxels.shape, grid.voxel_to_world @ flip)).reoriented()
    np.testing.assert_array_equal(stored.voxels, image.voxels)
    assert stored.grid.matches(grid)


def test_a_single_slice_comes_first():
    grid = Grid.axis_aligned((5, 6, 1))
    assert Image(np.zeros(grid.shape), grid).reoriented().grid.shape == (1, 5, 6)


@seeded
@given(generators)
def test_composition_applies_the_first_transform_first(rng):
    grid = random_grid(rng)
    first, points = bent_transform(grid), points_in(grid, rng)
    second = Transform.from_matrix(random_grid(rng).voxel_to_world)
    expected = second.map_points(first.map_points(points))
    np.testing.assert_allclose(first.then(second).map_points(points), expected, atol=1e-9)


@seeded
@given(generators)
def test_the_inverse_undoes_a_chain_inside_and_outside_its_grid(rng):
    grid = random_grid(rng)
    chain = bent_transform(grid, 1.0).then(bent_transform(grid, 0.7).inverse())
    points = points_in(grid.padded(6), rng)
    np.testing.assert_allclose(
        chain.inverse().map_points(chain.map_points(points)), points, atol=0.02
    )


@seeded
@given(generators)
def test_collapsing_a_chain_keeps_it_at_the_voxels(rng):
    grid = random_grid(rng)
    shift = Transform.from_matrix(affine_matrix(np.eye(3), [1, -2, 0.5]))
    chain, points = shift.then(bent_transform(grid)), grid.points_mm()
    collapsed = chain.collapsed(grid)
    assert len(collapsed.steps) == 2
    np.testing.assert_allclose(collapsed.map_points(points), chain.map_points(points), atol=1e-3)


@pytest.mark.parametrize("inverse", [False, True])
def test_resampling_a_ramp_gives_the_mapped_position(inverse):
    source, target = oblique_grid((30, 40, 50), mirrored=True), oblique_grid(degrees=(40, 5, 0))
    transform = bent_transform(target).inverse() if inverse else bent_transform(target)
    warped = resample(Image(source.points_mm()[..., 0], source), transform, target)
    np.testing.assert_allclose(
        warped.voxels, transform.map_points(target.points_mm())[..., 0], atol=1e-3
    )


def test_labels_keep_their_values_and_the_outside_is_filled():
    grid = Grid.axis_aligned((1, 1, 4))
    labels = Image(np.array([[[1, 2**40 + 1, 3, 4]]]), grid)
    shift = Transform.from_matrix(affine_matrix(np.eye(3), [1.2, 0, 0]))
    assert resample(labels, shift, grid, "nearest", 9).voxels.tolist() == [[[2**40 + 1, 3, 4, 9]]]
