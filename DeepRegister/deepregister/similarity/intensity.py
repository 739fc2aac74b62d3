"""Measures for images whose intensities agree everywhere, up to scale and offset."""

import torch

from .measure import Measure

MIN_VARIANCE = 1e-8


class MeanSquares(Measure):
    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        return self._mean((warped - self.fixed) ** 2)

    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        return (self.fixed - warped).mul_(2 * self.weight)


class Ncc(Measure):
    """One minus the correlation coefficient of the whole images."""

    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        return 1 - self._mean(self._standardized(self.fixed)[0] * self._standardized(warped)[0])

    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        target, _ = self._standardized(self.fixed)
        source, deviation = self._standardized(warped)
        return self.weight * (target - self._mean(target * source) * source) / deviation

    def _curvature(self, warped: torch.Tensor) -> torch.Tensor:
        return self._standardized(warped)[1] ** -2

    def _standardized(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        centered = image - self._mean(image)
        deviation = (self._mean(centered**2) + MIN_VARIANCE).sqrt()
        return centered / deviation, deviation
