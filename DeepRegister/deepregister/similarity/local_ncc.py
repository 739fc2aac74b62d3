"""Squared correlation in a Gaussian window: blind to bias fields and to inverted contrast."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numba import prange

from ..primitives import blur
from ..primitives.dispatch import empty, fused, kernel, serial
from .measure import Measure

VARIANCE_FLOOR = 1e-5  # windows flatter than this hold only noise, and count less
ROUNDING_VARIANCE = 1e-6


class LocalNcc(Measure):
    @cached_property
    def _fixed_moments(self) -> torch.Tensor:
        """The local mean and variance of the fixed image."""
        mean, square = blur(torch.cat([self.fixed, self.fixed**2]), self.window_sigmas_voxels)
        return torch.stack([mean, (square - mean**2).clamp(min=0) + VARIANCE_FLOOR])

    def _moments(self, warped: torch.Tensor) -> torch.Tensor:
        return blur(products(self.fixed, warped), self.window_sigmas_voxels)

    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        covariance, variance, _ = _centered(self._fixed_moments, self._moments(warped))
        return 1 - self._mean(covariance**2 / (self._fixed_moments[1] * variance))

    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        slopes = moment_slopes(self._fixed_moments, self._moments(warped), self.weight)
        return chain_rule(self.fixed, warped, blur(slopes, self.window_sigmas_voxels))

    def adapt(self, warped: Callable[[], torch.Tensor]) -> None:
        """No conditioning is needed: each window is normalised already."""


def _centered(
    fixed_moments: torch.Tensor, moments: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The covariance, the warped image's variance, and whether that is above its floor.

    The floor lies below the fixed image's variance, so a perfect match feels no force.
    """
    mean, square, product = moments
    floor = ((fixed_moments[1] - VARIANCE_FLOOR) / 2).clamp(ROUNDING_VARIANCE, 2 * VARIANCE_FLOOR)
    variance = square - mean**2
    return product - fixed_moments[0] * mean, torch.maximum(variance, floor), variance > floor


@serial
def _products_slice(fixed: np.ndarray, warped: np.ndarray, z: int, out: np.ndarray) -> None:
    f, w = fixed[0, z].ravel(), warped[0, z].ravel()
    plain, square, product = out[0, z].ravel(), out[1, z].ravel(), out[2, z].ravel()
    for n in range(len(f)):
        plain[n], square[n], product[n] = w[n], w[n] * w[n], f[n] * w[n]


@kernel
def _products_kernel(fixed: np.ndarray, warped: np.ndarray, out: np.ndarray) -> None:
    for z in prange(fixed.shape[1]):
        _products_slice(fixed, warped, np.int64(z), out)


def _products_on_cpu(fixed: torch.Tensor, warped: torch.Tensor) -> torch.Tensor:
    out = empty((3, *fixed.shape[1:]))
    _products_kernel(fixed, warped, out)
    return out


@fused(_products_on_cpu)
def products(fixed: torch.Tensor, warped: torch.Tensor) -> torch.Tensor:
    """The three images whose local means are the warped image's moments."""
    return torch.cat([warped, warped**2, fixed * warped])


@serial
def _slopes_slice(
    fixed_moments: np.ndarray, moments: np.ndarray, weight: np.ndarray, z: int
) -> None:
    fixed_mean, fixed_variance = fixed_moments[0, z].ravel(), fixed_moments[1, z].ravel()
    mean, square, product = moments[0, z].ravel(), moments[1, z].ravel(), moments[2, z].ravel()
    weights = weight[0, z].ravel()
    for n in range(len(mean)):
        covariance = product[n] - fixed_mean[n] * mean[n]
        variance = square[n] - mean[n] * mean[n]
        floor = (fixed_variance[n] - np.float32(VARIANCE_FLOOR)) / np.float32(2)
        floor = min(max(floor, np.float32(ROUNDING_VARIANCE)), np.float32(2 * VARIANCE_FLOOR))
        gain = covariance / max(variance, floor)
        by_product = np.float32(2) * weights[n] * gain / fixed_variance[n]
        gain = gain if variance > floor else np.float32(0)
        mean[n] = by_product * (gain * mean[n] - fixed_mean[n])
        square[n], product[n] = -by_product * gain, by_product


@kernel
def _slopes_kernel(fixed_moments: np.ndarray, moments: np.ndarray, weight: np.ndarray) -> None:
    for z in prange(moments.shape[1]):
        _slopes_slice(fixed_moments, moments, weight, np.int64(z))


def _slopes_on_cpu(
    fixed_moments: torch.Tensor, moments: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    _slopes_kernel(fixed_moments, moments, weight)
    return moments


@fused(_slopes_on_cpu)
def moment_slopes(
    fixed_moments: torch.Tensor, moments: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    """Derivatives of the squared correlation by the three moments, the second one doubled.

    May overwrite `moments`.
    """
    covariance, variance, varies = _centered(fixed_moments, moments)
    by_product = 2 * weight[0] * covariance / (variance * fixed_moments[1])
    gain = varies * covariance / variance
    by_mean = by_product * (gain * moments[0] - fixed_moments[0])
    return torch.stack([by_mean, -by_product * gain, by_product])


@serial
def _chain_slice(fixed: np.ndarray, warped: np.ndarray, slopes: np.ndarray, z: int) -> None:
    f, w = fixed[0, z].ravel(), warped[0, z].ravel()
    out, by_square, by_product = slopes[0, z].ravel(), slopes[1, z].ravel(), slopes[2, z].ravel()
    for n in range(len(f)):
        out[n] += by_square[n] * w[n] + by_product[n] * f[n]


@kernel
def _chain_kernel(fixed: np.ndarray, warped: np.ndarray, slopes: np.ndarray) -> None:
    for z in prange(fixed.shape[1]):
        _chain_slice(fixed, warped, slopes, np.int64(z))


def _chain_on_cpu(fixed: torch.Tensor, warped: torch.Tensor, slopes: torch.Tensor) -> torch.Tensor:
    _chain_kernel(fixed, warped, slopes)
    return slopes[:1]


@fused(_chain_on_cpu)
def chain_rule(fixed: torch.Tensor, warped: torch.Tensor, slopes: torch.Tensor) -> torch.Tensor:
    """From derivatives by `products` to the derivative by `warped`. May overwrite `slopes`."""
    return slopes[:1] + slopes[1:2] * warped + slopes[2:] * fixed
