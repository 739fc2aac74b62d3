"""A generated cohort, and settings that learn it in seconds: for self-tests and first tries."""

from pathlib import Path

import numpy as np

from ..files.images import write_image
from ..files.labels import LabelMap, Segment, write_labels
from ..files.paths import PathLike
from ..geometry.grid import Grid
from ..geometry.image import Image
from .settings import AtlasSettings

EXAMPLE_SETTINGS = AtlasSettings(steps=250, width=0.25, device="cpu")
EXAMPLE_GRID = Grid.axis_aligned((16, 16, 16), 4.0, -30.0)
SEGMENTS = (Segment(3, 0, "Core", (0.9, 0.2, 0.2)), Segment(7, 0, "Lobe", (0.2, 0.4, 0.9)))
SCANS, LABELLED = 8, 2


def example_case(number: int, grid: Grid = EXAMPLE_GRID) -> tuple[Image, LabelMap]:
    """A body with a bright core, a dark lobe and a bright spot, so that its sides differ."""
    random, points_mm = np.random.default_rng(number), grid.points_mm()

    def radii(center_mm: tuple[float, ...], sizes_mm: tuple[float, ...]) -> np.ndarray:
        offsets_mm = points_mm - center_mm - random.uniform(-1.5, 1.5, 3)
        return np.linalg.norm(offsets_mm / sizes_mm / random.uniform(0.9, 1.1), axis=-1)

    body, core = radii((0, 0, 0), (29, 26, 23)), radii((-11, -3, 0), (11, 13, 12))
    lobe, spot = radii((12, 7, 0), (10, 11, 12)), radii((8, -14, 9), (7, 7, 7))
    parts = ((body, 60), (core, 50), (lobe, -35), (spot, 30))
    voxels = sum(contrast / (1 + radius**12) for radius, contrast in parts)
    labels = np.select([core < 1, lobe < 1], [segment.value for segment in SEGMENTS])
    scan = Image(np.asarray(voxels + random.normal(0, 1, grid.shape), np.float32), grid)
    return scan, LabelMap((Image(labels.astype(np.uint8), grid),), SEGMENTS)


def write_example_cohort(folder: PathLike) -> Path:
    """Write `images/scan0.nrrd` and so on, and `labels/` for the first two."""
    for number in range(SCANS):
        scan, labels = example_case(number)
        write_image(scan, Path(folder, "images", f"scan{number}.nrrd"))
        if number < LABELLED:
            write_labels(labels, Path(folder, "labels", f"scan{number}.seg.nrrd"))
    return Path(folder)
