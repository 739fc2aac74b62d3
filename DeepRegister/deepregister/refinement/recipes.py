"""The refinement's constants, and the choice between its two sets of them."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.volume import Pair
from ..similarity.modality import share_contrast


@dataclass(frozen=True)
class Recipe:
    """Lengths are in voxels along a level's finest axis."""

    similarity: str = "combined"
    finest_steps: int = 14
    next_steps: int = 35
    coarse_steps: int = 30
    window_sigma: float = 0.63
    force_sigma: float = 1.7
    force_sigma_growth: float = 0.7
    gain: float = 0.6
    gain_growth: float = 0.0
    momentum: float = 0.6
    max_step: float = 0.45
    field_sigma: float = 1.3
    yield_strain: float = 0.1
    least_share: float = 0.15
    tight_determinant: float = 0.05
    anisotropy: float = 2.0
    finest_gain: float = 1.0
    finest_sigma: float = 1.0


ONE_MODALITY = Recipe()
TWO_MODALITIES = Recipe(
    similarity="local_ncc",
    finest_steps=8,
    next_steps=30,
    coarse_steps=15,
    force_sigma=7.0,
    force_sigma_growth=-0.3,
    gain=2.0,
    gain_growth=-1.0,
    least_share=1.0,
)


def choose_recipe(pair: Pair, matrix: np.ndarray, similarity: str) -> Recipe:
    recipe = ONE_MODALITY if share_contrast(pair, matrix) else TWO_MODALITIES
    return recipe if similarity == "auto" else replace(recipe, similarity=similarity)
