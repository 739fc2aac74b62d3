"""Local NCC for the detail, and intensity differences for the body of each structure."""

from collections.abc import Callable

import numpy as np
import torch

from ..primitives import blur, resize
from .local_ncc import LocalNcc

BIAS_SIGMA_VOXELS = 5.0
BIAS_SHRINK = 4
INTENSITY_WEIGHT = 1.2


class Combined(LocalNcc):
    """For images of one modality.

    Local NCC feels nothing inside a uniform region, such as a ventricle that has to shrink to a
    third. A squared difference does. `adapt` sets its target: the fixed image, in the intensities
    of the warped one, bias field included. Until then this is plain local NCC.
    """

    _difference: tuple[torch.Tensor, torch.Tensor] | None = None

    def adapt(self, warped: Callable[[], torch.Tensor]) -> None:
        source = warped()
        fixed, moving = self.fixed - self._mean(self.fixed), source - self._mean(source)
        spread = (self._mean(moving**2) / (self._mean(fixed**2) + 1e-12)).sqrt()
        residual = moving.addcmul_(fixed, -spread)
        del fixed
        residual -= self._bias(residual)
        weight = self._inverse_steepness(source).mul_(self.weight).mul_(INTENSITY_WEIGHT)
        self._difference = residual.neg_().add_(source), weight

    def _bias(self, residual: torch.Tensor) -> torch.Tensor:
        shape = np.array(residual.shape[1:])
        sigmas = BIAS_SIGMA_VOXELS * self.window_sigmas_voxels / self.window_sigmas_voxels.max()
        small = np.ceil(shape / np.clip(sigmas, 1, BIAS_SHRINK)).astype(int)
        shrunk = resize(residual * self.weight, small.tolist())
        return resize(blur(shrunk, 0.85 * sigmas * small / shape), shape.tolist())

    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        if self._difference is None:
            return super().cost(warped)
        target, weight = self._difference
        squares = (weight * (warped - target) ** 2).sum()
        return super().cost(warped) + squares / (2 * self._total_weight())

    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        descent = super().descent(warped)
        if self._difference is None:
            return descent
        target, weight = self._difference
        return descent.addcmul_(target, weight).addcmul_(warped, weight, value=-1)
