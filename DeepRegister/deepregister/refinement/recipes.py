"""The refinement's constants, and how the images choose among them."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.volume import Pair
from ..primitives import blur
from ..similarity.modality import share_contrast
from .levels import LevelImages

REFERENCE_SPACING_MM = 2.0
COARSEST_SCALED_MM = 8.0
DETAIL_SIGMA_VOXELS = 0.8
MIN_SAME_ANATOMY_CORRELATION = 0.65  # different people gave up to 0.61; one person 0.75 or more
MAX_FINE_SPACING_MM = 3.5
WIDTH_BY_STIFFNESS = {"soft": 0.7, "normal": 1.0, "firm": 1.5, "stiff": 2.5}


@dataclass(frozen=True)
class Recipe:
    """Widths are in voxels along a level's finest axis.

    `force_sigma` and `gain` hold for voxels of 2 mm, and go with a power of the voxel size: the
    coarser the voxels, the less of the real motion lies within a few of them.
    """

    similarity: str
    steps: tuple[int, int, int]  # on the finest level, on the next, and on each coarser one
    force_sigma: float
    force_sigma_power: float
    gain: float
    gain_power: float
    least_smoothing: float  # the share of the field's smoothing that is left under high strain
    yield_strain: float = 0.17  # where that smoothing has fallen halfway
    field_sigma: float = 1.3
    window_sigma: float = 0.63
    momentum: float = 0.6
    max_step: float = 0.5
    across_modalities: bool = False
    stiffness: str = "normal"

    def step_counts(self, level_count: int) -> list[int]:
        """Coarse to fine."""
        return [self.steps[min(index, 2)] for index in reversed(range(level_count))]

    def scaled(self, spacing_mm: float, finest_mm: float) -> "Recipe":
        """The recipe for one level. A scan finer than 1 mm is treated like a 1 mm scan."""
        size = min(spacing_mm / min(finest_mm, 1.0), COARSEST_SCALED_MM) / REFERENCE_SPACING_MM
        return replace(
            self,
            force_sigma=self.force_sigma * size**self.force_sigma_power,
            gain=self.gain * size**self.gain_power,
        )

    def stiffened(self) -> "Recipe":
        """With `stiffness` worked in: wider smoothing, which also yields less to strain."""
        width = WIDTH_BY_STIFFNESS[self.stiffness]
        return replace(
            self,
            force_sigma=self.force_sigma * width,
            field_sigma=self.field_sigma * width,
            yield_strain=self.yield_strain * width,
        )


ONE_MODALITY = Recipe(
    similarity="combined",
    steps=(16, 24, 30),
    force_sigma=2.1,
    force_sigma_power=0.4,
    gain=0.8,
    gain_power=-0.3,
    least_smoothing=0.1,
)
# Each modality has edges that the other lacks, and a supple field would shift them onto others.
TWO_MODALITIES = Recipe(
    similarity="local_ncc",
    steps=(12, 20, 8),
    force_sigma=7.0,
    force_sigma_power=-0.3,
    gain=2.0,
    gain_power=-1.0,
    least_smoothing=1.0,
    across_modalities=True,
)


def for_same_anatomy(recipe: Recipe) -> Recipe:
    """What is left to gain between two scans of one person is precision, so noise must not count.

    Intensities are dropped, since density and contrast uptake change from scan to scan.
    """
    return replace(
        recipe,
        similarity="local_ncc" if recipe.similarity == "combined" else recipe.similarity,
        window_sigma=1.2,
        field_sigma=2.2,
        yield_strain=0.3,
        least_smoothing=0.03,
    )


def shows_same_anatomy(images: LevelImages) -> bool:
    """Whether the finest detail agrees, though no coarser level has seen it."""
    grid, sigmas = images.level.grid, DETAIL_SIGMA_VOXELS * images.level.voxels_per_step
    if grid.spacing_mm[np.array(grid.shape) > 1].max() > MAX_FINE_SPACING_MM:
        return False  # such voxels are large enough to average the noise themselves
    a, b = (
        blur(image, sigmas).sub_(image).mul_(images.weight).view(-1)
        for image in (images.fixed, images.warped)
    )
    return bool(a @ b > MIN_SAME_ANATOMY_CORRELATION * ((a @ a) * (b @ b)).sqrt())


def choose_recipe(pair: Pair, matrix: np.ndarray, similarity: str, stiffness: str) -> Recipe:
    recipe = ONE_MODALITY if share_contrast(pair, matrix) else TWO_MODALITIES
    recipe = replace(recipe, stiffness=stiffness)
    return recipe if similarity == "auto" else replace(recipe, similarity=similarity)
