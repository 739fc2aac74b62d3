"""Generated hearts: a bright cavity in a dark wall, which contract by a known amount."""

import numpy as np
from scipy import ndimage

from deepregister.files.images import write_image
from deepregister.files.tables import write_table
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

GRID = Grid.axis_aligned((8, 28, 28), (6, 2, 2), (-27, -27, -21))
COLUMNS = ("id", "fixed", "moving", "fixed_labels", "group", "diseased")
GROUPS = {"normal": 0.8, "weak": 0.94, "overactive": 0.68}  # the share of the radius that is left


def heart(seed, share, radius_mm=11.0, still_side=False, grid=GRID):
    """Fixed, moving and the fixed labels. A `still_side` does not move where x is positive."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=grid.shape), 1)
    points_mm = grid.points_mm()
    distance_mm = np.hypot(points_mm[..., 0], points_mm[..., 1])

    def scan(share):
        if still_side:
            share = 1 + (share - 1) / (1 + np.exp(points_mm[..., 0] / 2))
        stretch = 1 + (1 / share - 1) * np.clip((26 - distance_mm) / 14, 0, 1)
        source_mm = points_mm * np.stack([stretch, stretch, np.ones(grid.shape)], axis=-1)
        texture = ndimage.map_coordinates(
            noise, np.moveaxis(grid.to_voxel(source_mm), -1, 0), order=1, mode="nearest"
        )
        rings = np.interp(distance_mm * stretch - radius_mm, [-1, 1, 5, 7], [9, 2, 2, 6])
        return Image((rings + 3 * texture).astype(np.float32), grid)

    labels = np.digitize(distance_mm, [radius_mm + 6, radius_mm]).astype(np.uint8)
    return scan(1.0), scan(share), Image(labels, grid)


def write_cohort(folder, grid=GRID):
    """Ten healthy patients, and ten with larger hearts that contract too little or too much."""
    random, rows = np.random.default_rng(0), []
    for number, group in enumerate(["normal"] * 10 + ["weak", "overactive"] * 5):
        name, diseased = f"Doe{number:02}", int(group != "normal")
        share, radius_mm = random.normal([GROUPS[group], 10 + 3 * diseased], [0.015, 0.4])
        files = [f"{name}_{kind}.nrrd" for kind in ("full", "empty", "labels")]
        for image, file in zip(heart(number, share, radius_mm, grid=grid), files, strict=True):
            write_image(image, folder / file)
        rows.append([name, *files, group, diseased])
    write_table(folder / "pairs.csv", COLUMNS, rows)
    return folder / "pairs.csv"
