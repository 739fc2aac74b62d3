import numpy as np
import pytest
import SimpleITK as sitk
import torch
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersHybrid import vtkGridTransform

from deepregister.geometry.transform import Affine, DisplacementField, Transform
from deepregister.primitives import blur, jacobian_determinant
from deepregister.refinement.export import exported
from deepregister.refinement.unfolding import unfolded
from engine.helpers import bent_transform, oblique_grid, sitk_points


def rough_field(shape, scale, sigma, seed):
    field = blur(torch.randn(3, *shape, generator=torch.manual_seed(seed)), sigma)
    return scale * field / field.std()


def least_determinant_in_vtk(field, interpolation):
    """At random points, by the interpolation that Slicer builds on."""
    grid = vtkImageData()
    grid.SetDimensions(field.shape[:0:-1])
    grid.GetPointData().SetScalars(numpy_to_vtk(field.flip(0).flatten(1).T.double().numpy(), True))
    transform = vtkGridTransform()
    transform.SetDisplacementGridData(grid)
    getattr(transform, f"SetInterpolationModeTo{interpolation}")()
    transform.Update()
    points = np.random.default_rng(0).uniform(1, np.array(field.shape[:0:-1]) - 2, (20_000, 3))
    slopes = np.empty((len(points), 3, 3))
    for point, slope in zip(points, slopes, strict=True):
        transform.InternalTransformDerivative(point, [0.0] * 3, slope)
    return np.linalg.det(slopes).min()


@pytest.mark.parametrize("interpolation", ["Linear", "Cubic"])
@pytest.mark.parametrize("scale, sigma", [(0.3, 0), (1, 1), (30, 2)])
def test_no_fold_is_left_anywhere(scale, sigma, interpolation):
    field = rough_field((10, 11, 12), scale, sigma, seed=1)
    assert least_determinant_in_vtk(field, interpolation) < 0
    assert least_determinant_in_vtk(unfolded(field), interpolation) > 0


def test_a_fold_between_voxels_is_found():
    field = torch.zeros(3, 6, 6, 6)
    field[2, ..., 3:] = -0.8  # linear interpolation compresses this step; cubic overshoots it
    field[2, ..., 2], field[2, ..., 3] = 0.05, -0.85
    assert jacobian_determinant(field).min() > 0 < least_determinant_in_vtk(field, "Linear")
    assert least_determinant_in_vtk(field, "Cubic") < 0
    assert least_determinant_in_vtk(unfolded(field), "Cubic") > 0


def test_only_the_surroundings_of_a_fold_change():
    field = rough_field((20, 20, 20), 0.3, 2, seed=2)
    assert torch.equal(unfolded(field), field)
    field[0, 4, 4, 4] += 3
    assert torch.equal(unfolded(field)[:, 10:], field[:, 10:])


def test_a_field_that_is_not_a_number_still_ends():
    assert unfolded(torch.full((3, 4, 4, 4), torch.nan)).isfinite().all()


def test_the_exported_field_covers_the_image_for_simpleitk():
    image_grid = oblique_grid((20, 24, 28), mirrored=True)
    part = bent_transform(image_grid.region((5, 6, 7), (8, 8, 8)).resized((4, 4, 4)))
    result = exported(part, image_grid, "cpu")
    assert [type(step) for step in result.steps] == [DisplacementField, Affine]
    transform = result.to_sitk()
    assert isinstance(transform, sitk.Transform)
    corners = image_grid.corners_mm
    np.testing.assert_allclose(sitk_points(transform, corners), part.map_points(corners), atol=1e-3)


def test_a_linear_chain_is_exported_as_one_matrix():
    step = Transform.from_matrix(np.diag([2.0, 1, 1, 1]))
    (only,) = exported(step.then(step), oblique_grid(), "cpu").steps
    np.testing.assert_allclose(only.matrix, np.diag([4, 1, 1, 1]))
