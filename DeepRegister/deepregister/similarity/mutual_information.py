"""Mutual information, from a smoothed joint histogram."""

from functools import cached_property

import numpy as np
import torch
from numba import prange

from ..primitives import blur
from ..primitives.dispatch import empty, fused, inline, kernel, serial
from .measure import Measure

BINS = 48
PARZEN_SIGMAS_BINS = (0.0, 0.8, 0.8)
MIN_PROBABILITY = 1e-7


class MutualInformation(Measure):
    @cached_property
    def _fixed_bins(self) -> torch.Tensor:
        return (self.fixed.clamp(0, 1) * (BINS - 1)).round().to(torch.uint8)

    def _probabilities(self, warped: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The joint probabilities, and the log of their ratio to those of unrelated images."""
        counts = joint_histogram(self._fixed_bins, warped, self.weight)
        joint = blur(counts[None, None], PARZEN_SIGMAS_BINS)[0, 0] / self._total_weight()
        joint = joint + MIN_PROBABILITY
        return joint, (joint / (joint.sum(0, keepdim=True) * joint.sum(1, keepdim=True))).log()

    def cost(self, warped: torch.Tensor) -> torch.Tensor:
        joint, log_ratio = self._probabilities(warped)
        return -(joint * log_ratio).sum()

    def descent(self, warped: torch.Tensor) -> torch.Tensor:
        gains = blur(self._probabilities(warped)[1][None, None], PARZEN_SIGMAS_BINS)[0, 0]
        return look_up(gains.diff(dim=1) * (BINS - 1), self._fixed_bins, warped, self.weight)

    def _curvature(self, warped: torch.Tensor) -> torch.Tensor:
        """Fisher's information, but at least that of a spread of a tenth of the range."""
        return (self.descent(warped).square().sum() / self._total_weight()).clamp(min=100)


def _lower_bins(warped: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    position = warped.clamp(0, 1) * (BINS - 1)
    lower = position.detach().floor().clamp(max=BINS - 2)
    return lower.long(), position - lower


@inline
def _lower_bin(value: np.float32) -> tuple[int, np.float32]:
    position = (min(value, np.float32(1)) if value > 0 else np.float32(0)) * np.float32(BINS - 1)
    lower = min(int(position), BINS - 2)
    return lower, position - np.float32(lower)


@serial
def _count_slice(bins: np.ndarray, warped: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(bins)):
        lower, fraction = _lower_bin(warped[n])
        out[bins[n], lower] += weight[n] - weight[n] * fraction
        out[bins[n], lower + 1] += weight[n] * fraction


@kernel
def _count_kernel(
    bins: np.ndarray, warped: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    for z in prange(len(out)):
        _count_slice(bins[0, z].ravel(), warped[0, z].ravel(), weight[0, z].ravel(), out[z])


def _count_on_cpu(bins: torch.Tensor, warped: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    by_slice = torch.zeros(warped.shape[1], BINS, BINS)
    _count_kernel(bins, warped, weight, by_slice)
    return by_slice.sum(dim=0)


@fused(_count_on_cpu)
def joint_histogram(bins: torch.Tensor, warped: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Weights summed by fixed bin and warped bin; a warped value is shared by two bins."""
    lower, fraction = _lower_bins(warped)
    cells = (bins.long() * BINS + lower).flatten()
    counts = warped.new_zeros(BINS * BINS).index_add(0, cells, (weight * (1 - fraction)).flatten())
    return counts.index_add(0, cells + 1, (weight * fraction).flatten()).view(BINS, BINS)


@serial
def _look_up_slice(
    table: np.ndarray, bins: np.ndarray, warped: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(out)):
        out[n] = weight[n] * table[bins[n], _lower_bin(warped[n])[0]]


@kernel
def _look_up_kernel(
    table: np.ndarray, bins: np.ndarray, warped: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    for z in prange(out.shape[1]):
        b, w = bins[0, z].ravel(), warped[0, z].ravel()
        _look_up_slice(table, b, w, weight[0, z].ravel(), out[0, z].ravel())


def _look_up_on_cpu(
    table: torch.Tensor, bins: torch.Tensor, warped: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    out = empty(warped.shape)
    _look_up_kernel(table, bins, warped, weight, out)
    return out


@fused(_look_up_on_cpu)
def look_up(
    table: torch.Tensor, bins: torch.Tensor, warped: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    """Each voxel's weighted entry in a table over fixed bins and the gaps between warped bins."""
    return weight * table[bins.long(), _lower_bins(warped)[0]]
