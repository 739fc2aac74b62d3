import numpy as np
import pytest
from scipy import ndimage

from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.warping import background, looks_like_labels

GRID = Grid.axis_aligned((24, 24, 24))
NOISE = np.random.default_rng(0).normal(size=GRID.shape)
SMOOTH = ndimage.gaussian_filter(NOISE, 2)
PATCHES = np.kron(np.random.default_rng(0).integers(0, 2000, (8, 8, 8)), np.ones((3, 3, 3)))


@pytest.mark.parametrize(
    "voxels, expected",
    [
        (np.where(SMOOTH > 0, 40, -1000), -1000),
        (np.where(SMOOTH > 0, 40, -3024), -1024),
        (np.abs(NOISE) + 5, 0),
        (NOISE, 0),  # a signed map: its minimum is a finding
        (np.where(SMOOTH > 0, np.abs(NOISE), -0.75), -0.75),
        (np.where(SMOOTH > 0, np.nan, -1000), -1000),
    ],
)
def test_background(voxels, expected):
    assert background(Image(voxels, GRID)) == expected


@pytest.mark.parametrize(
    "voxels, expected",
    [
        (PATCHES, True),
        (NOISE > 0, True),
        (np.rint(500 * SMOOTH + 5 * NOISE), False),
        (np.where(SMOOTH > 0.03, np.rint(100 + 9 * NOISE), 1), False),  # mostly padding
        (PATCHES / 7, False),
    ],
)
def test_labels_are_told_from_scans(voxels, expected):
    assert looks_like_labels(Image(voxels, GRID)) == expected
