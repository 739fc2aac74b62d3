"""Terms of the registration loss."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike

from ..networks.published import Prediction
from ..similarity import MEASURES
from ..similarity.measure import WINDOW_SIGMA_VOXELS
from .settings import TrainingSettings

MSE_SCALE = 0.1  # on images scaled to 0..1, MSE is about this share of 1 - correlation


def mismatch(
    name: str,
    fixed: torch.Tensor,
    warped: torch.Tensor,
    weight: torch.Tensor | None = None,
    window_sigmas_voxels: ArrayLike = WINDOW_SIGMA_VOXELS,
) -> torch.Tensor:
    kind = MEASURES[name]
    measure = kind(kind.features(fixed), weight, window_sigmas_voxels)
    if name == "combined":  # its cost has the intensity term only once it is adapted
        measure.adapt(warped.detach)
    return measure.cost(kind.features(warped))


def smoothness_weight(settings: TrainingSettings) -> float:
    return settings.smoothness * (MSE_SCALE if settings.similarity == "mse" else 1)


def regularization(
    prediction: Prediction, spacing_mm: tuple[float, float, float], settings: TrainingSettings
) -> torch.Tensor:
    """α|A - I|₁ + β|Φ - 1|₁, each a mean like the similarity, and our smoothness term."""
    return (
        settings.affine_weight * prediction.affine_change.abs().mean()
        + settings.spacing_weight * (prediction.spacings - 1).abs().mean()
        + smoothness_weight(settings) * squared_gradient(prediction.displacements, spacing_mm)
    )


def squared_gradient(
    displacements_voxels: torch.Tensor, spacing_mm: Sequence[float]
) -> torch.Tensor:
    """The mean square of the derivatives in mm per mm, summed over the directions.

    Positive spacings bound only the Jacobian's diagonal. This holds neighbouring rows together.
    """
    scale = displacements_voxels.new_tensor(spacing_mm)[:, None, None, None]
    displacements_mm = displacements_voxels * scale
    terms = [
        displacements_mm.diff(dim=axis + 1).square().mean() / spacing_mm[axis] ** 2
        for axis in range(3)
        if displacements_mm.shape[axis + 1] > 1
    ]
    return torch.stack(terms).sum()
