from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk

from deepregister.errors import InputError
from deepregister.files.images import write_image
from deepregister.files.transforms import read_transform, transform_from_sitk, write_transform
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from engine.helpers import bent_transform, oblique_grid, sitk_points

GRID = oblique_grid((14, 16, 18), mirrored=True)
POINTS_MM = GRID.to_world(np.random.default_rng(0).uniform(3, 11, (50, 3)))
BENT = bent_transform(GRID)
AFFINE_TEXT = """Transform: AffineTransform_double_3_3
Parameters: 1 0 0 0 1 0 0 0 1 1 2 3
FixedParameters: 0 0 0
"""


def test_simpleitk_and_we_read_the_same_from_our_file(tmp_path):
    write_transform(BENT, tmp_path / "é 1.H5")
    (tmp_path / "t.h5").write_bytes((tmp_path / "é 1.H5").read_bytes())
    expected = BENT.map_points(POINTS_MM)
    assert sitk_points(sitk.ReadTransform(str(tmp_path / "t.h5")), POINTS_MM) == pytest.approx(
        expected, abs=1e-4
    )
    assert read_transform(tmp_path / "é 1.H5").map_points(POINTS_MM) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("name", ["t.nii.gz", "t.nrrd", "t.mha"])
def test_a_plain_field_holds_the_whole_transform(tmp_path, name):
    write_transform(BENT, tmp_path / name, GRID)
    theirs = sitk.DisplacementFieldTransform(
        sitk.ReadImage(tmp_path / name, sitk.sitkVectorFloat64)
    )
    expected = BENT.map_points(POINTS_MM)
    assert sitk_points(theirs, POINTS_MM) == pytest.approx(expected, abs=1e-3)
    assert read_transform(tmp_path / name).map_points(POINTS_MM) == pytest.approx(
        expected, abs=1e-3
    )


def test_the_inverse_goes_to_simpleitk_with_or_without_a_grid(tmp_path):
    write_transform(BENT.inverse(), tmp_path / "t.h5", oblique_grid((30, 30, 30), (1.5, 1.5, 1.5)))
    for inverse in (sitk.ReadTransform(str(tmp_path / "t.h5")), BENT.inverse().to_sitk()):
        assert sitk_points(inverse, BENT.map_points(POINTS_MM)) == pytest.approx(POINTS_MM, abs=0.1)


@pytest.mark.parametrize("name", ["t.tfm", "t.txt", "t.mat", "t.h5"])
def test_a_centre_of_rotation_is_honoured(tmp_path, name):
    theirs = sitk.Euler3DTransform((10, -20, 30), 0.1, 0.2, -0.3, (1, 2, 3))
    sitk.WriteTransform(theirs, str(tmp_path / name))
    assert read_transform(tmp_path / name).map_points(POINTS_MM) == pytest.approx(
        sitk_points(theirs, POINTS_MM)
    )


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_composite_with_a_bspline_keeps_its_order(dimension):
    spline = sitk.BSplineTransform(dimension)
    spline.SetTransformDomainOrigin([-25] * dimension)
    spline.SetTransformDomainPhysicalDimensions([50] * dimension)
    spline.SetTransformDomainMeshSize([3] * dimension)
    spline.SetParameters(
        np.random.default_rng(0).normal(0, 3, spline.GetNumberOfParameters()).tolist()
    )
    theirs = sitk.CompositeTransform([sitk.ScaleTransform(dimension, [1.2] * dimension), spline])
    points_mm = np.vstack([POINTS_MM, [60, 60, 60]]) * (np.arange(3) < dimension)
    ours = transform_from_sitk(theirs)
    assert ours.dimension == dimension
    expected = sitk_points(theirs, points_mm[:, :dimension])
    assert ours.map_points(points_mm)[:, :dimension] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("t.tfm", AFFINE_TEXT * 2, "without saying how they combine"),
        ("t.tfm", AFFINE_TEXT[:60], "cut short"),
        ("t.tfm", AFFINE_TEXT.replace(" 1 2 3", " 1"), "cut short|cannot be read"),
        ("t.tfm", AFFINE_TEXT.replace("1 0 0 0 1", "0 0 0 0 1"), "cannot be inverted"),
        ("t.txt", '(Transform "EulerTransform")\n', "elastix"),
        ("t.txt", "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "bare matrix"),
        ("t.mat", "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "bare matrix"),
        ("t.h5", "text", "cannot be read"),
    ],
)
def test_what_we_cannot_read_right_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_transform(tmp_path / name)


def test_threads_may_write_and_read_at_once(tmp_path):
    def there_and_back(shift_mm):
        matrix = np.eye(4) + np.eye(4, k=3) * shift_mm
        write_transform(Transform.from_matrix(matrix), tmp_path / f"{shift_mm}.h5")
        return read_transform(tmp_path / f"{shift_mm}.h5").matrix[0, 3]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(there_and_back, range(60))) == pytest.approx(range(60))


def test_a_scan_is_no_transform(tmp_path):
    write_image(Image(np.zeros(GRID.shape, np.float32), GRID), tmp_path / "a.nii")
    with pytest.raises(InputError, match="neither a transform nor"):
        read_transform(tmp_path / "a.nii")


def test_slicers_test_transforms_are_read_or_refused_by_name(real_data):
    folder = real_data / "awkward/slicer"
    assert read_transform(folder / "rotation.tfm").map_points([0, 2, 0]) == pytest.approx(
        [0, 3**0.5, 1]
    )
    with pytest.raises(InputError, match="without saying how they combine"):
        read_transform(folder / "rotationAndAffine.tfm")
