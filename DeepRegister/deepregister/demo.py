"""A generated CT of a breathing chest, with known landmarks and labels.

Needs only numpy and scipy, so Slicer's own process can import it. The anatomy is a function of
position and the motion a formula, so the landmarks are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .geometry.grid import Grid
from .geometry.image import Image

FIELD_OF_VIEW_MM = np.array([280.0, 240.0, 340.0])  # z, y, x
DIAPHRAGM_MM = 22.0
LANDMARK_COUNT = 30
LABEL_NAMES = {1: "right lung", 2: "left lung", 3: "heart"}
LABEL_COLORS = {1: (0.35, 0.7, 0.9), 2: (0.45, 0.8, 0.5), 3: (0.85, 0.35, 0.35)}
AIR, LUNG, FAT, MUSCLE, LIVER, VESSEL, BLOOD, BONE = -1000, -860, -90, 45, 95, 60, 190, 700  # HU
NOISE_HU = 12.0

Branch = tuple[np.ndarray, np.ndarray, float]  # start, end and radius, in millimetres


@dataclass(frozen=True, eq=False)
class DemoPair:
    """`fixed` is at full inspiration, `moving` at expiration. Landmarks are (N, 3), in LPS mm."""

    fixed: Image
    moving: Image
    fixed_labels: Image
    moving_labels: Image
    fixed_landmarks_mm: np.ndarray
    moving_landmarks_mm: np.ndarray
    landmark_names: tuple[str, ...]


def breathing_chest(spacing_mm: float = 2.5) -> DemoPair:
    """The same pair every time. The landmarks are forks of the lungs' vessels."""
    depth, height, width = np.round(FIELD_OF_VIEW_MM / spacing_mm).astype(int).tolist()
    origin_mm = -(np.array([width, height, depth]) - 1) / 2 * spacing_mm
    grid = Grid.axis_aligned((depth, height, width), spacing_mm, origin_mm)
    random = np.random.default_rng(7)
    branches = _vessel_tree(random)
    points_mm = np.ascontiguousarray(np.moveaxis(grid.points_mm(), -1, 0), np.float32)
    inhaled = _scan(points_mm, branches, grid, random)
    starts_mm, ends_mm, radii_mm = zip(*branches, strict=True)
    moved_mm = (_exhaled(np.transpose(joints_mm)).T for joints_mm in (starts_mm, ends_mm))
    exhaled_branches = list(zip(*moved_mm, radii_mm, strict=True))
    exhaled = _scan(_inhaled(points_mm), exhaled_branches, grid, random)
    forks_mm = np.unique([start for start, _, radius in branches if radius > 1.5], axis=0)
    landmarks_mm = _spread_out(forks_mm[_lungs(*forks_mm.T) > 4], LANDMARK_COUNT)
    names = tuple(
        f"{'left' if point[0] > 0 else 'right'} fork {number}"
        for number, point in enumerate(landmarks_mm, 1)
    )
    return DemoPair(
        inhaled[0],
        exhaled[0],
        inhaled[1],
        exhaled[1],
        landmarks_mm,
        _exhaled(landmarks_mm.T).T,
        names,
    )


def _inhaled(points_mm: np.ndarray) -> np.ndarray:
    """Where the tissue at (3, ...) points of the moving scan lies in the fixed scan."""
    x, y, z = points_mm
    turn = 0.05  # radians: the patient also lies a little differently
    x, y, z = x + turn * y - 7, y - turn * x + 5, z - 6
    inner = np.exp(-(((x / 135) ** 2 + ((y + 5) / 92) ** 2) ** 3))
    basal = np.exp(-(((z + 45) / 105) ** 2))
    front = 0.5 - 0.5 * np.tanh(y / 60)
    return np.stack(
        [
            x * (1 + 0.025 * basal),
            y - 7 * front * basal,
            z - DIAPHRAGM_MM * inner * basal * (1 - 0.3 * front),
        ]
    )


def _exhaled(points_mm: np.ndarray) -> np.ndarray:
    """The inverse of `_inhaled`, which is close enough to the identity for plain iteration."""
    guess_mm = points_mm
    for _ in range(20):
        guess_mm = guess_mm + points_mm - _inhaled(guess_mm)
    return guess_mm


def _ellipsoid(*offsets_and_radii_mm: tuple[np.ndarray, float]) -> np.ndarray:
    """About the depth under the surface, in millimetres, like all the shapes below."""
    reach = np.sqrt(sum((offset / radius) ** 2 for offset, radius in offsets_and_radii_mm))
    return (1 - reach) * min(radius for _, radius in offsets_and_radii_mm)


def _heart(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return _ellipsoid((x - 20 + 0.35 * (z + 30), 56), (y + 26, 44), (z + 30, 48))


def _diaphragm(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Positive above it. The right dome is the higher one."""
    return z + 62 + 0.06 * x + (np.abs(x) - 55) ** 2 / 190 + (y + 12) ** 2 / 210


def _lungs(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    cage = _ellipsoid((x, 132), (y, 86), (np.maximum(z + 30, 0), 175))
    halves = _ellipsoid((np.abs(x) - 72 + 0.12 * z, 60), (y - 3, 84), (np.maximum(z + 20, 0), 138))
    beside_spine = -_ellipsoid((x, 30), (y - 56, 44))
    return np.minimum.reduce(
        [cage, halves, beside_spine, _diaphragm(x, y, z), -_heart(x, y, z) - 3]
    )


def _bones(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    off_cage = _ellipsoid((x, 141), (y, 94), (np.maximum(z + 30, 0), 190))
    along_ribs = (z - 0.3 * y) % 27 - 13.5
    ribs = np.minimum(4.5 - np.hypot(off_cage, along_ribs * 0.7), (z - 0.3 * y + 120) / 2)
    vertebrae = np.minimum(_ellipsoid((x, 19), (y - 56, 16)), 10.5 - np.abs(z % 27 - 13.5))
    sternum = _ellipsoid((x, 15), (y + 92 - np.maximum(z + 30, 0) ** 2 / 700, 6), (z - 15, 80))
    return np.maximum.reduce([ribs, vertebrae, sternum])


def _scan(
    inhaled_mm: np.ndarray, branches: list[Branch], grid: Grid, random: np.random.Generator
) -> tuple[Image, Image]:
    """The CT and its labels, given where each voxel's tissue lies at inspiration."""
    x, y, z = inhaled_mm
    spacing_mm = float(grid.spacing_mm[0])
    body = _ellipsoid((x, 158), (y, 108), (np.maximum(z + 10, 0), 260))
    lungs, heart = _lungs(x, y, z), _heart(x, y, z)
    voxels = np.full(grid.shape, AIR, np.float32)
    for depth_mm, value in (
        (body, FAT),
        (body - 7, MUSCLE),
        (
            np.minimum(
                _ellipsoid((x + 35, 92), (y + 3, 74), (z + 105, 90)), -_diaphragm(x, y, z) - 3
            ),
            LIVER,
        ),
        (_ellipsoid((x - 72, 30), (y + 12, 34), (z + 112, 24)), FAT),
        (heart + 3, FAT),
        (heart, MUSCLE),
        (np.minimum(heart - 8, np.abs(x - 14 + 0.6 * (y + 26)) - 4), BLOOD),
        (np.minimum(_ellipsoid((x - 16, 12), (y - 28, 12)), 70 - z), BLOOD),
        (np.minimum(_ellipsoid((x, 9), (y + 2, 8)), z - 35), AIR),
        (_bones(x, y, z), BONE),
        (lungs, LUNG + (VESSEL - LUNG) * _vessels(branches, grid)),
    ):
        voxels += np.clip(depth_mm / spacing_mm + 0.5, 0, 1) * (value - voxels)
    voxels = ndimage.gaussian_filter(voxels, 0.4) + NOISE_HU * random.standard_normal(
        grid.shape, np.float32
    )
    labels = np.select([heart > 0, lungs <= 0, x < 0], [3, 0, 1], 2).astype(np.uint8)
    return Image(np.rint(voxels).astype(np.int16), grid), Image(labels, grid)


def _vessel_tree(random: np.random.Generator) -> list[Branch]:
    """From each hilum, branches grow towards the middle of the part of the lung that they feed."""
    branches: list[Branch] = []

    def grow(start_mm: np.ndarray, fed_mm: np.ndarray, radius_mm: float) -> None:
        centered_mm = fed_mm - fed_mm.mean(axis=0)
        side = centered_mm @ np.linalg.eigh(centered_mm.T @ centered_mm)[1][:, -1] > 0
        for half_mm in (fed_mm[side], fed_mm[~side]):
            end_mm = start_mm + (0.55 if radius_mm > 1.3 else 1.0) * (
                half_mm.mean(axis=0) - start_mm
            )
            branches.append((start_mm, end_mm, radius_mm))
            if radius_mm > 1.3:
                grow(end_mm, half_mm, 0.8 * radius_mm)

    samples_mm = random.uniform(-0.5, 0.5, (20_000, 3)) * FIELD_OF_VIEW_MM[::-1]
    samples_mm = samples_mm[_lungs(*samples_mm.T) > 0]
    for sign in (-1, 1):
        grow(np.array([sign * 24.0, 8, 20]), samples_mm[sign * samples_mm[:, 0] > 0], 5.5)
    return branches


def _vessels(branches: list[Branch], grid: Grid) -> np.ndarray:
    """The share of each voxel that vessels fill."""
    share = np.zeros(grid.shape, np.float32)
    for start_mm, end_mm, radius_mm in branches:
        start, end = grid.to_voxel([start_mm, end_mm])
        radius = radius_mm / grid.spacing_mm[0]
        low = np.maximum(np.minimum(start, end) - radius - 1, 0).astype(int)
        high = np.minimum(np.maximum(start, end) + radius + 2, grid.shape).astype(int)
        offsets = np.moveaxis(np.indices(high - low), 0, -1) + (low - start)
        along = np.clip(offsets @ (end - start) / np.sum((end - start) ** 2), 0, 1)
        distance = np.linalg.norm(offsets - along[..., None] * (end - start), axis=-1)
        box = share[low[0] : high[0], low[1] : high[1], low[2] : high[2]]
        np.maximum(box, np.clip(radius - distance + 0.5, 0, 1), out=box)
    return share


def _spread_out(points_mm: np.ndarray, count: int) -> np.ndarray:
    """Each next point is the farthest from those before; sorted from the apex to the base."""
    chosen = points_mm[:1]
    while len(chosen) < count:
        gaps_mm = np.linalg.norm(points_mm[:, None] - chosen, axis=-1).min(axis=1)
        chosen = np.vstack([chosen, points_mm[gaps_mm.argmax()]])
    return chosen[np.argsort(-chosen[:, 2])]
