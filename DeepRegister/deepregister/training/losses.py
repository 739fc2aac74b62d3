"""The terms of the registration loss that keep a transform plain."""

import torch

from ..networks.published import Prediction
from .settings import TrainingSettings

MSE_SCALE = 0.1  # on images scaled to 0..1, MSE is about this share of 1 - correlation


def regularization(
    prediction: Prediction, spacing_mm: tuple[float, float, float], settings: TrainingSettings
) -> torch.Tensor:
    """α|A - I|₁ + β|Φ - 1|₁, each a mean like the similarity, and our smoothness term."""
    smoothness = settings.smoothness * (MSE_SCALE if settings.similarity == "mse" else 1)
    return (
        settings.affine_weight * prediction.affine_change.abs().mean()
        + settings.spacing_weight * (prediction.spacings - 1).abs().mean()
        + smoothness * squared_gradient(prediction.displacements, spacing_mm)
    )


def squared_gradient(
    displacements_voxels: torch.Tensor, spacing_mm: tuple[float, float, float]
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
