import subprocess
import sys

import numpy as np

from deepregister.demo import LABEL_NAMES, breathing_chest


def values(image, points_mm):
    return image.voxels[tuple(np.rint(image.grid.to_voxel(points_mm)).astype(int).T)]


def test_the_landmarks_lie_on_vessels_of_the_lung_that_they_name():
    chest = breathing_chest()
    for scan, labels, points_mm in (
        (chest.fixed, chest.fixed_labels, chest.fixed_landmarks_mm),
        (chest.moving, chest.moving_labels, chest.moving_landmarks_mm),
    ):
        assert values(scan, points_mm).min() > -650
        sides = [LABEL_NAMES[value].split()[0] for value in values(labels, points_mm)]
        assert sides == [name.split()[0] for name in chest.landmark_names]
    assert np.sum(chest.moving_labels.voxels == 1) < 0.92 * np.sum(chest.fixed_labels.voxels == 1)


def test_what_slicer_imports_needs_no_heavy_package():
    code = (
        "import sys, deepregister.demo, deepregister.files.presets;"
        "print({'torch', 'numba', 'SimpleITK'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
