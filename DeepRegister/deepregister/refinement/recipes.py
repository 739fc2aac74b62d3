"""The refinement's constants, and the choice between its two sets of them."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.volume import Pair
from ..similarity.modality import share_contrast

REFERENCE_SPACING_MM = 2.0
COARSEST_SCALED_MM = 8.0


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
    ignores_blanks: bool = False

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
    ignores_blanks=True,
)


def choose_recipe(pair: Pair, matrix: np.ndarray, similarity: str) -> Recipe:
    recipe = ONE_MODALITY if share_contrast(pair, matrix) else TWO_MODALITIES
    return recipe if similarity == "auto" else replace(recipe, similarity=similarity)
