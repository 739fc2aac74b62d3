"""What a similarity measure provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..primitives import blur, spatial_gradient

WINDOW_SIGMA_VOXELS = 1.2
FLAT_SHARE = 0.5  # of the mean squared gradient: flatter regions are not hurried further


class Measure(ABC):
    """Compares one fixed image with many warped ones, all scaled to 0..1 and on one grid.

    `weight`, of shape (1, depth, height, width), says how much each voxel counts.
    """

    features_depend_on_pose = False

    def __init__(
        self,
        fixed: torch.Tensor,
        weight: torch.Tensor | None = None,
        window_sigmas_voxels: Sequence[float] | np.ndarray = (WINDOW_SIGMA_VOXELS,) * 3,
    ) -> None:
        self.fixed = fixed
        self.weight = torch.ones_like(fixed[:1]) if weight is None else weight
        self.window_sigmas_voxels = window_sigmas_voxels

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

    def conditioning(self, warped: Callable[[], torch.Tensor]) -> torch.Tensor | None:
        """A factor on `descent` under which a misalignment pulls alike at weak and strong edges.

        It is the inverse of the cost's curvature, so one step size suits all measures.
        """
        source = warped()
        steepness = torch.zeros_like(source[:1])
        for channel in source:
            steepness += spatial_gradient(channel[None]).square_().sum(dim=1)
        steepness = blur(steepness, 2 * np.asarray(self.window_sigmas_voxels))
        steepness += FLAT_SHARE * self._mean(steepness) + 1e-12
        return steepness.mul_(self._curvature(source)).reciprocal_()

    def _curvature(self, warped: torch.Tensor) -> torch.Tensor | float:
        """How fast `descent` changes with a value of `warped`."""
        return 2.0

    def _mean(self, values: torch.Tensor) -> torch.Tensor:
        return (self.weight * values).sum() / self._total_weight()

    def _total_weight(self) -> torch.Tensor:
        return self.weight.sum().clamp(min=1e-6)
