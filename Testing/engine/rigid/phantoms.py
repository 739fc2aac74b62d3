"""A generated head that can be scanned on any grid, in any pose, in two modalities."""

import numpy as np
from scipy.spatial.transform import Rotation

from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix
from deepregister.geometry.image import Image

SEMI_AXES_MM = (62.0, 80.0, 52.0)
# Air, scalp, skull and three tissues. Neither modality is a monotonic function of the other.
INTENSITIES = {"t1": (0, 0.9, 0.15, 0.3, 0.6, 1.0), "pd": (0, 0.7, 0.2, 1.0, 0.75, 0.45)}
VOLUME = Grid.axis_aligned((48, 48, 48), 4.0, -94.0)
SLICE = Grid.axis_aligned((1, 110, 100), 2.0, (-99.0, -109.0, 0.0))


def head(grid=VOLUME, pose=None, modality="t1", subject=0, semi_axes_mm=SEMI_AXES_MM):
    """The head after `pose` has moved it, so `pose` is the true transform from an unmoved one."""
    points_mm = grid.points_mm()
    if pose is not None:
        points_mm = apply_matrix(np.linalg.inv(pose), points_mm)
    waves = np.random.default_rng(subject).normal(size=(24, 4)) * (0.09, 0.09, 0.09, 9)
    texture = np.sin(points_mm @ waves[:, :3].T + waves[:, 3]).sum(axis=-1) / np.sqrt(12)
    air, scalp, skull, *tissues = INTENSITIES[modality]
    brain = np.interp(texture, [-0.7, -0.3, 0.3, 0.7], np.repeat(tissues, [1, 2, 1]))
    radius = np.linalg.norm(points_mm / semi_axes_mm, axis=-1)
    shells = np.interp(radius, [0.8, 0.86, 0.92, 0.97, 1.03], [0, skull, scalp, scalp, air])
    voxels = shells + brain * np.interp(radius, [0.8, 0.86], [1, 0])
    noise = np.random.default_rng(len(voxels)).normal(0, 0.01, voxels.shape)
    return Image((voxels + noise).astype(np.float32), grid)


def motion(rotation_deg=(0, 0, 0), shift_mm=(0, 0, 0)):
    return affine_matrix(Rotation.from_rotvec(rotation_deg, degrees=True).as_matrix(), shift_mm)


def moved(grid, matrix):
    return Grid(grid.shape, matrix @ grid.voxel_to_world)


def error_mm(matrix, truth, flat=False):
    """The mean distance between two transforms at the ends of the head's axes."""
    ends_mm = np.diag(SEMI_AXES_MM)[: 2 if flat else 3]
    return np.linalg.norm(apply_matrix(matrix - truth, [ends_mm, -ends_mm]), axis=-1).mean()
