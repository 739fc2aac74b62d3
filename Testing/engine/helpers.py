"""Small scans and transforms for the tests of files, measures, the report and the shell."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.transform import Affine, DisplacementField, Transform


def rotation(*degrees):
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def oblique_grid(shape=(9, 10, 11), spacing_mm=(3, 2, 1.5), degrees=(10, -15, 20), mirrored=False):
    """Anisotropic, turned, and centred near the origin."""
    steps = rotation(*degrees) @ np.eye(3)[::-1] * spacing_mm * [1, 1, -1 if mirrored else 1]
    return Grid(shape, affine_matrix(steps, [3, -2, 1] - steps @ (np.array(shape) - 1) / 2))


def bent_transform(grid, peak_mm=2.0):
    """A smooth field over `grid`, then an affine."""
    field_grid = grid.padded(2)
    noise = np.random.default_rng(1).normal(size=(3, *field_grid.shape))
    vectors_mm = ndimage.gaussian_filter(noise, (0, 3, 3, 3))
    vectors_mm = (peak_mm * vectors_mm / np.abs(vectors_mm).max()).astype(np.float32)
    affine = Affine(affine_matrix(1.04 * rotation(3, -2, 5), [1.5, -1, 2]))
    return Transform((DisplacementField(vectors_mm, field_grid), affine))


def sitk_points(transform, points_mm):
    return np.array([transform.TransformPoint(point) for point in np.asarray(points_mm).tolist()])


def read_voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def all_contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}
