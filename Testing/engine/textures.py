"""Generated scans whose true correspondence is known everywhere. Needs only numpy and scipy."""

import numpy as np
from scipy import ndimage

from deepregister.geometry.image import Image

LATTICE = 64


def anatomy(points_mm, radii_mm=(50, 42, 34), grain_mm=3.0, seed=0):
    """An egg of random texture, from 0 outside to about 1."""
    noise = np.random.default_rng(seed).normal(size=(LATTICE,) * 3)
    lattice = sum(w * ndimage.gaussian_filter(noise, s, mode="wrap") for s, w in ((1, 1), (3, 5)))
    where = np.moveaxis(points_mm, -1, 0) / grain_mm
    texture = ndimage.map_coordinates(lattice / lattice.std(), where, order=1, mode="grid-wrap")
    radius = np.linalg.norm(points_mm / radii_mm, axis=-1) * (
        1 + 0.1 * points_mm[..., 0] / radii_mm[0]
    )
    return np.clip(20 * (1 - radius), 0, 1) * (0.6 + 0.3 * np.tanh(texture))


def wave(points_mm, peak_mm=4.0, flat=False):
    """The true transform: a smooth bend of about `peak_mm`."""
    shifts = peak_mm * np.sin(points_mm[..., [1, 2, 0]] / 22 + [0.3, 1.1, 2.0])
    return points_mm + shifts * [1, 1, not flat]


def scans(fixed_grid, moving_grid, truth=wave, contrast=lambda values: values, **shape):
    """A fixed and a moving image, for which `truth` maps fixed points to moving points."""
    fixed = anatomy(truth(fixed_grid.points_mm()), **shape)
    moving = contrast(anatomy(moving_grid.points_mm(), **shape))
    return Image(fixed.astype(np.float32), fixed_grid), Image(
        moving.astype(np.float32), moving_grid
    )


def inner_points(image, count=2000):
    inside = image.voxels > 0.2
    inside &= ndimage.minimum_filter(inside, [3 if size > 6 else 1 for size in inside.shape])
    return image.grid.to_world(np.random.default_rng(0).choice(np.argwhere(inside), count))


def mean_error_mm(transform, points_mm, truth=wave):
    return np.linalg.norm(transform.map_points(points_mm) - truth(points_mm), axis=1).mean()
