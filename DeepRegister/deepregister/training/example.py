"""A generated cohort, and settings that learn it in seconds: for self-tests and first tries."""

from pathlib import Path

import numpy as np

from ..files.images import write_image
from ..files.paths import PathLike
from ..geometry.grid import Grid
from ..geometry.image import Image
from .settings import TrainingSettings

EXAMPLE_SETTINGS = TrainingSettings(
    steps=150, width=0.25, spacing_mm=8.0, similarity="ncc", learning_rate=3e-3, device="cpu"
)
EXAMPLE_GRID = Grid.axis_aligned((16, 16, 16), 4.0, -30.0)
SCANS = 20
MAX_SHIFT_MM = 3.0  # little enough to start from the headers, so that the network does the work


def example_scan(center_mm: np.ndarray, grid: Grid = EXAMPLE_GRID) -> Image:
    """An ellipsoid with a bright core, around `center_mm` (LPS)."""
    radii = np.linalg.norm((grid.points_mm() - center_mm) / (24.0, 22.0, 20.0), axis=-1)
    voxels = 60 / (1 + radii**8) + 40 * np.exp(-4 * radii**2)
    return Image(voxels.astype(np.float32), grid)


def write_example_cohort(folder: PathLike) -> Path:
    """Write `images/scan00.nrrd` and so on, each shifted by up to 3 mm along each axis."""
    shifts_mm = np.random.default_rng(0).uniform(-MAX_SHIFT_MM, MAX_SHIFT_MM, (SCANS, 3))
    for index, shift_mm in enumerate(shifts_mm):
        write_image(example_scan(shift_mm), Path(folder, "images", f"scan{index:02}.nrrd"))
    return Path(folder)


def train_example(folder: PathLike) -> Path:
    """Write the cohort into an empty folder, train on it, and return the model file."""
    from .api import train_registration

    model = Path(folder, "example.safetensors")
    train_registration(write_example_cohort(folder), model, EXAMPLE_SETTINGS)
    return model
