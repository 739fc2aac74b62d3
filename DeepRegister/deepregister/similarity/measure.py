"""What a similarity measure provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..primitives import blur, spatial_gradient

WINDOW_SIGMA_VOXELS = 1.2
STEEPNESS_SIGMA_VOXELS = 2.0
FLAT_SHARE = 0.7  # of the mean squared gradient: flatter regions are not hurried further


class Measure(ABC):
    """Compares one fixed image with many warped ones, all scaled to 0..1 and on one grid.

    `weight`, of shape (1, depth, height, width), says how much each voxel counts.
    """

    features_depend_on_pose = False

    def __init__(
        self,
        fixed: torch.Tensor,
        weight: torch.Tensor | None = None,
        window_sigmas_voxels: ArrayLike = WINDOW_SIGMA_VOXELS,
    ) -> None:
        self.fixed = fixed
        self.weight = torch.ones_like(fixed[:1]) if weight is None else weight
        self.window_sigmas_voxels = np.broadcast_to(window_sigmas_voxels, 3)
        self.conditioning: torch.Tensor | None = None

    @staticmethod
    def features(image: torch.Tensor) -> torch.Tensor:
        """The channels that are warped and compared in place of the intensities."""
        return image

    @abstractmethod
    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        """A differentiable number that is lowest at the best match."""

    @abstractmethod
    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        """Minus the derivative of `cost` by each value of `warped`, times the total weight."""

    def adapt(self, warped: Callable[[], torch.Tensor]) -> None:
        """Prepare for a descent that starts at `warped()`.

        `conditioning` becomes the inverse of the cost's curvature. As a factor on `descent`, it
        makes a misalignment pull alike at weak and strong edges, and under every measure.
        """
        source = warped()
        self.conditioning = self._inverse_steepness(source).div_(self._curvature(source))

    def _curvature(self, warped: torch.Tensor) -> torch.Tensor | float:
        """How fast `descent` changes with a value of `warped`."""
        return 2.0

    def _inverse_steepness(self, warped: torch.Tensor) -> torch.Tensor:
        steepness = torch.zeros_like(warped[:1])
        for channel in warped:
            for slope in spatial_gradient(channel[None])[0]:
                steepness.addcmul_(slope, slope)
        shape = self.window_sigmas_voxels / self.window_sigmas_voxels.max()
        steepness = blur(steepness, STEEPNESS_SIGMA_VOXELS * shape)
        return steepness.add_(FLAT_SHARE * self._mean(steepness) + 1e-12).reciprocal_()

    def _mean(self, values: torch.Tensor) -> torch.Tensor:
        return (self.weight * values).sum() / self._total_weight()

    def _total_weight(self) -> torch.Tensor:
        return self.weight.sum().clamp(min=1e-6)
