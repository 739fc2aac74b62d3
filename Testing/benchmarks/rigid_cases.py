"""Pairs of scans with a known pose, and the same pairs with the moving scan thrown about."""

import csv
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from suites import DATA

from deepregister.files.images import read_image
from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix, as_shape
from deepregister.geometry.image import Image
from deepregister.geometry.volume import Volume

SUCCESS_MM = 2.0
LARGEST_SHIFT_MM = 50.0
FWHM_PER_SIGMA = 2.355

# T1 to PD, from SimpleITK's mutual information: `rigid.py reference` derives and checks it.
T1_TO_PD = np.array(
    [
        [0.999761, 0.020732, -0.006963, -0.998088],
        [-0.021555, 0.987940, -0.153331, -1.442762],
        [0.003700, 0.153444, 0.988150, 8.011086],
        [0.0, 0.0, 0.0, 1.0],
    ]
)


@dataclass(frozen=True, eq=False)
class KnownPair:
    fixed: Image
    moving: Image
    truth: np.ndarray  # fixed to moving
    body_mm: np.ndarray  # points of the fixed scan, inside the body

    def error_mm(self, matrix):
        return np.linalg.norm(apply_matrix(matrix - self.truth, self.body_mm), axis=1).mean()

    @cached_property
    def _moving_volume(self):
        voxels = np.array(self.moving.voxels, np.float32)
        return Volume(torch.from_numpy(voxels)[None], self.moving.grid)

    @cached_property
    def _moving_body_mm(self):
        return body_points(self.moving)

    def posed(self, rng, angle_deg=None):
        """The moving scan turned and shifted at random, and resampled on a new upright grid."""
        grid = self.moving.grid
        free = np.array([1, 1, not grid.is_flat])
        if angle_deg is None and not grid.is_flat:
            turn = Rotation.from_quat(rng.normal(size=4))
        else:
            axis = np.array([0, 0, rng.choice([-1, 1])]) if grid.is_flat else rng.normal(size=3)
            angle_deg = rng.uniform(0, 180) if angle_deg is None else angle_deg
            turn = Rotation.from_rotvec(angle_deg * axis / np.linalg.norm(axis), degrees=True)
        shift_mm = rng.uniform(-LARGEST_SHIFT_MM, LARGEST_SHIFT_MM, 3) * free
        pose = affine_matrix(turn.as_matrix(), grid.center_mm - turn.apply(grid.center_mm))
        pose[:3, 3] += shift_mm

        body_mm = apply_matrix(pose, self._moving_body_mm)
        low_mm = body_mm.min(axis=0) - rng.uniform(5, 20, 3) * free
        high_mm = body_mm.max(axis=0) + rng.uniform(5, 20, 3) * free
        spacing_mm = grid.spacing_mm.prod() ** (1 / 3)
        shape = as_shape((high_mm - low_mm)[::-1] / spacing_mm + 1)
        upright = Grid.axis_aligned(shape, spacing_mm, low_mm)
        air = float(self._moving_volume.values.min())
        voxels = self._moving_volume.on_grid(upright, np.linalg.inv(pose), air).values[0].numpy()
        moving = Image(voxels, upright, self.moving.dimension)
        return replace(self, moving=moving, truth=pose @ self.truth)

    def cut(self, rng):
        """Without a third of the moving field of view, on one of its six sides."""
        axis, start, shape = rng.integers(3), np.zeros(3, int), np.array(self.moving.grid.shape)
        third = shape[axis] // 3
        start[axis], shape[axis] = rng.choice([0, third]), shape[axis] - third
        return replace(self, moving=cropped(self.moving, start, shape))


def cropped(image, start, shape):
    box = tuple(slice(first, first + size) for first, size in zip(start, shape, strict=True))
    return Image(image.voxels[box], image.grid.region(start, shape), image.dimension)


def body_points(image):
    """Every third voxel inside the body's outline."""
    voxels = image.voxels[::3, ::3, ::3].astype(float)
    low, high = np.percentile(voxels, [1, 99])
    bright = voxels > low + 0.15 * (high - low)
    body = [ndimage.binary_opening(ndimage.binary_fill_holes(part)) for part in bright]
    indices = 3 * np.argwhere(body)
    return image.grid.to_world(indices[:: 1 + len(indices) // 20_000])


def known_pair(fixed, moving, truth):
    return KnownPair(fixed, moving, truth, body_points(fixed))


@cache
def t1_pd():
    t1, pd = (read_image(DATA / f"head-t1-pd/chris_{name}.nii.gz") for name in ("t1", "PD"))
    return known_pair(t1, pd, T1_TO_PD)


@cache
def slices():
    names = ("T1", "ProtonDensity")
    t1, pd = (read_image(DATA / f"slices-2d/Brain{name}SliceBorder20.png") for name in names)
    return known_pair(t1, pd, np.eye(4))


def _brain(subject):
    names = (f"images/{subject}_SS.nii.gz", f"labels/{subject}_glm.nii.gz")
    return [read_image(DATA / "brain-oasis" / name) for name in names]


@cache
def rescan(first, second):
    """The truth fits the centroids of the labelled structures, so no intensity enters it."""
    (fixed, fixed_labels), (moving, moving_labels) = _brain(first), _brain(second)
    (sizes, fixed_mm), (other_sizes, moving_mm) = map(_centroids, (fixed_labels, moving_labels))
    weights = np.sqrt(np.minimum(sizes, other_sizes))
    fixed_center, moving_center = (np.average(mm, 0, weights) for mm in (fixed_mm, moving_mm))
    turn = Rotation.align_vectors(moving_mm - moving_center, fixed_mm - fixed_center, weights)[0]
    truth = affine_matrix(turn.as_matrix(), moving_center - turn.apply(fixed_center))
    return known_pair(fixed, moving, truth)


def _centroids(labels):
    indices = np.nonzero(labels.voxels)
    values = labels.voxels[indices].astype(int)
    sizes = np.bincount(values, minlength=256)
    sums = np.stack([np.bincount(values, along, 256) for along in indices], axis=1)
    return sizes, labels.grid.to_world(sums / np.maximum(sizes, 1)[:, None])


@cache
def pet_like(subject):
    """Uptake of 4 : 1 : 0 in grey matter, white matter and fluid; 5 mm blur; noise; 2 mm voxels."""
    t1, labels = _brain(subject)
    uptake = np.zeros(256, np.float32)
    with (DATA / "brain-oasis/MICCAI-Challenge-2012-Label-Information.csv").open() as table:
        for row in csv.DictReader(table):
            uptake[int(row["Label Number"])] = {"GM": 4, "WM": 1}.get(row["Class"], 0)
    sigmas = 5 / FWHM_PER_SIGMA / labels.grid.spacing_mm
    voxels = ndimage.gaussian_filter(uptake[labels.voxels.astype(int)], sigmas)[::2, ::2, ::2]
    noise = np.random.default_rng(subject).normal(size=voxels.shape)
    voxels = np.maximum(voxels + 0.3 * np.sqrt(voxels + 0.1) * noise, 0)
    grid = Grid(voxels.shape, labels.grid.voxel_to_world @ np.diag([2, 2, 2, 1]))
    return known_pair(t1, Image(voxels, grid), np.eye(4))


@cache
def ct_mr_like():
    """A stand-in for a CT/MR pair: the chest CT at 2 mm, and an MR-like part of it.

    Fat is bright, muscle grey, bone and lung dark. The table is gone, a coil's bias field and
    Rician noise are added, slices are 4 mm thick, and a third of them is left out.
    """
    scan = read_image(DATA / "lung-popi/phase00_fullres.nii.gz").reoriented()
    full = Volume(torch.from_numpy(np.array(scan.voxels, np.float32))[None], scan.grid)
    ct, thick = full.coarsened(2.0), full.coarsened(np.array([4.0, 2.0, 2.0]))
    units = thick.values[0].numpy()
    signal = np.interp(
        units, [-1000, -500, -110, -60, 20, 80, 250], [0, 0.1, 1, 0.9, 0.4, 0.4, 0.1]
    )
    parts = ndimage.label(ndimage.binary_opening(units > -500))[0]
    body = parts == np.bincount(parts[parts > 0]).argmax()
    signal *= [ndimage.binary_fill_holes(part) for part in body]
    signal *= np.exp((thick.grid.points_mm() - thick.grid.center_mm) @ [0.001, -0.003, 0.001])
    noise = np.random.default_rng(0).normal(0, 0.03, (2, *signal.shape))
    mr = Image(np.hypot(signal + noise[0], noise[1]), thick.grid)
    depth, height, width = mr.grid.shape
    part = cropped(mr, (depth // 3, 0, 0), (depth - depth // 3, height, width))
    return known_pair(Image(ct.values[0].numpy(), ct.grid), part, np.eye(4))


SCENARIOS = {
    "t1-pd": lambda rng: t1_pd().posed(rng),
    "rescan-1003": lambda rng: rescan(1003, 1023).posed(rng),
    "rescan-1004": lambda rng: rescan(1004, 1024).posed(rng),
    "slices": lambda rng: slices().posed(rng),
    "cut-after-posing": lambda rng: t1_pd().posed(rng).cut(rng),
    "cut-before-posing": lambda rng: t1_pd().cut(rng).posed(rng),
    "pet-like": lambda rng: pet_like(1000).posed(rng),
}
