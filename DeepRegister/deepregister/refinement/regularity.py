"""Where the field is smoothed, and how much.

Tissue that hardly deforms is smoothed fully, which averages out image noise. Where the field
shows real strain (a contracting ventricle, a sliding lung, another person's cortex) it is
smoothed less, as under a total-variation penalty.
"""

import numpy as np
import torch
from numba import prange

from ..primitives import spatial_gradient
from ..primitives.derivatives import slice_gradient
from ..primitives.dispatch import empty, fused, kernel, serial
from .descent import Triple


@serial
def _strain_slice(field: np.ndarray, spacing: np.ndarray, z: int, out: np.ndarray) -> None:
    gradient = np.empty((3, len(out)), np.float32)
    for n in range(len(out)):
        out[n] = 0
    for component in range(3):
        slice_gradient(field[component], z, gradient)
        for axis in range(3):
            slope, ratio = gradient[axis], spacing[component] / spacing[axis]
            for n in range(len(out)):
                out[n] += (ratio * slope[n]) * (ratio * slope[n])


@kernel
def _strain_kernel(field: np.ndarray, spacing: np.ndarray, out: np.ndarray) -> None:
    for z in prange(field.shape[1]):
        _strain_slice(field, spacing, np.int64(z), out[z].ravel())


def _strain_on_cpu(field: torch.Tensor, spacing_mm: Triple) -> torch.Tensor:
    out = empty(field.shape[1:])
    _strain_kernel(field, np.array(spacing_mm, np.float32), out)
    return out


@fused(_strain_on_cpu)
def squared_strain(field: torch.Tensor, spacing_mm: Triple) -> torch.Tensor:
    """The sum of the squared derivatives of the displacement, in millimetres per millimetre."""
    gradient = spatial_gradient(field)
    terms = [
        (gradient[component, axis] * (spacing_mm[component] / spacing_mm[axis])) ** 2
        for component in range(3)
        for axis in range(3)
    ]
    return torch.stack(terms).sum(dim=0)


def smoothing_share(
    field: torch.Tensor, spacing_mm: Triple, yield_strain: float, least_share: float
) -> torch.Tensor:
    """For each voxel, how far to move the field towards its smoothed self, from 0 to 1."""
    share = squared_strain(field, spacing_mm).div_(yield_strain**2).add_(1).reciprocal_()
    return share.mul_(1 - least_share).add_(least_share)
