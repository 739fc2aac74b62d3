"""Transform files that Slicer writes, read by the engine and by Slicer itself."""

import numpy as np
import pytest
import slicer
import vtk
from scipy import ndimage
from vtk.util.numpy_support import numpy_to_vtk

from deepregister.errors import InputError
from deepregister.files.transforms import read_transform, transform_from_sitk
from DeepRegisterLib.nodes.space import chained, mapPoints, vtkPointsOf
from engine.helpers import rotation
from host import scene

POINTS_MM = np.random.default_rng(0).uniform(-24, 24, (200, 3))


def lattice(peak_mm):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(1).normal(size=(9, 8, 7, 3)), (2, 2, 2, 0)
    )
    data = vtk.vtkImageData()
    data.SetDimensions(7, 8, 9)
    data.SetSpacing(22, 20, 18)
    data.SetOrigin(-60, -75, -70)
    data.GetPointData().SetScalars(numpy_to_vtk(peak_mm * noise.reshape(-1, 3) / noise.max(), True))
    return data


def linear():
    transform = vtk.vtkTransform()
    transform.RotateWXYZ(12, 1, 2, 3)
    transform.Scale(1.1, 0.9, 1)
    transform.Translate(3, -2, 5)
    return transform


def grid():
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(lattice(1))
    return transform


def bspline(bulk=False):
    transform = slicer.vtkOrientedBSplineTransform()
    transform.SetCoefficientData(lattice(8))
    turn = vtk.vtkTransform()
    turn.RotateZ(15)
    transform.SetGridDirectionMatrix(turn.GetMatrix())
    if bulk:
        transform.SetBulkTransformMatrix(linear().GetMatrix())
    return transform


def thin_plate(flat=False):
    random, kept = np.random.default_rng(2), (1, 1, not flat)
    sources_mm = random.uniform(-50, 50, (9, 3)) * kept
    targets_mm = 1.1 * sources_mm + random.normal(0, 3, (9, 3)) * kept
    transform = vtk.vtkThinPlateSplineTransform()
    transform.SetBasisToR()
    transform.SetSourceLandmarks(vtkPointsOf(sources_mm))
    transform.SetTargetLandmarks(vtkPointsOf(targets_mm @ rotation(9, 5, 20) + 4))
    return transform


KINDS = {
    "grid": grid,
    "bspline": bspline,
    "bspline with bulk": lambda: bspline(bulk=True),
    "thin plate": thin_plate,
    "composite": lambda: chained(thin_plate(), linear(), bspline()),
}


def assert_read_as_in_slicer(path, tolerance_mm=0.05):
    world = scene.boot().scene
    node = slicer.modules.transforms.logic().AddTransform(str(path), world)
    expected_mm = mapPoints(node.GetTransformFromParent(), POINTS_MM)
    world.RemoveNode(node)
    assert np.abs(expected_mm - POINTS_MM).max() > 0.3
    assert read_transform(path).map_points(POINTS_MM) == pytest.approx(
        expected_mm, abs=tolerance_mm
    )


def save(transform, path, inverted=False):
    scene.boot()
    node, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
    node.SetAndObserveTransformFromParent(transform)
    if inverted:
        node.Inverse()
        node.GetTransformFromParent().Update()
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return path


@pytest.mark.parametrize("name, inverted", [("t.h5", False), ("t.h5", True), ("t.tfm", True)])
@pytest.mark.parametrize("kind", KINDS)
def test_what_slicer_saves_is_read(tmp_path, kind, name, inverted):
    assert_read_as_in_slicer(save(KINDS[kind](), tmp_path / name, inverted))


@pytest.mark.parametrize("name", ["t.nii.gz", "t.nrrd", "t.mha"])
def test_slicers_fields_as_images_point_the_right_way(tmp_path, name):
    assert_read_as_in_slicer(save(grid(), tmp_path / name))


def test_a_thin_plate_within_one_slice_is_refused(tmp_path):
    with pytest.raises(InputError, match="one plane"):
        read_transform(save(thin_plate(flat=True), tmp_path / "t.h5"))


def test_a_thin_plate_goes_on_to_simpleitk(tmp_path):
    transform = read_transform(save(thin_plate(), tmp_path / "t.h5"))
    sampled = transform_from_sitk(transform.to_sitk())
    assert sampled.map_points(POINTS_MM) == pytest.approx(transform.map_points(POINTS_MM), abs=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "TpsTransform.h5",
        "Bspline-f-m.tfm",
        "BSplineLinearCompositeTransform.h5",
        "deform2x2x2_ras.nrrd",
        "affine.tfm",
        "rotation.tfm",
    ],
)
def test_the_files_of_slicers_own_tests(real_data, name):
    assert_read_as_in_slicer(real_data / "awkward/slicer" / name)
