"""Finite differences: central inside a volume, one-sided at its edges, zero across one slice."""

import numpy as np
import torch
from numba import prange

from .dispatch import empty, fused, kernel, serial


@serial
def slice_gradient(volume: np.ndarray, z: int, out: np.ndarray) -> None:
    """The gradient of one slice of a 3D array, into `out` of shape (3, height * width)."""
    for axis in range(3):
        _slice_derivative(volume, z, axis, out[axis])


@serial
def _difference(after: np.ndarray, before: np.ndarray, steps: int, out: np.ndarray) -> None:
    scale = np.float32(1 / max(steps, 1))
    for n in range(len(out)):
        out[n] = scale * (after[n] - before[n])


@serial
def _slice_derivative(volume: np.ndarray, z: int, axis: int, out: np.ndarray) -> None:
    depth, _, width = volume.shape
    here = volume[z].ravel()
    area = len(here)
    if axis == 0:
        after, before = min(z + 1, depth - 1), max(z - 1, 0)
        _difference(volume[after].ravel(), volume[before].ravel(), after - before, out)
    elif volume.shape[axis] == 1:
        _difference(here, here, 1, out)
    elif axis == 1:
        _difference(here[2 * width :], here, 2, out[width : area - width])
        _difference(here[width:], here, 1, out[:width])
        _difference(here[area - width :], here[area - 2 * width :], 1, out[area - width :])
    else:
        _difference(here[2:], here, 2, out[1 : area - 1])
        for first in range(0, area, width):
            last = first + width - 1
            out[first], out[last] = here[first + 1] - here[first], here[last] - here[last - 1]


@kernel
def _gradient_kernel(volume: np.ndarray, out: np.ndarray) -> None:
    depth = volume.shape[1]
    for index in prange(len(volume) * depth):
        channel, z = divmod(np.int64(index), depth)
        for axis in range(3):
            _slice_derivative(volume[channel], z, axis, out[channel, axis, z].ravel())


def _gradient_on_cpu(volume: torch.Tensor) -> torch.Tensor:
    out = empty((len(volume), 3, *volume.shape[1:]))
    _gradient_kernel(volume.float(), out)
    return out


@fused(_gradient_on_cpu)
def spatial_gradient(volume: torch.Tensor) -> torch.Tensor:
    """Change per voxel along each array axis, of shape (channels, 3, depth, height, width)."""
    derivatives = [
        torch.gradient(volume, dim=dim)[0] if volume.shape[dim] > 1 else torch.zeros_like(volume)
        for dim in (1, 2, 3)
    ]
    return torch.stack(derivatives, dim=1)


@kernel
def _determinant_kernel(field: np.ndarray, out: np.ndarray) -> None:
    one = np.float32(1)
    for z in prange(field.shape[1]):
        target = out[z].ravel()
        d = np.empty((3, 3, len(target)), np.float32)
        for component in range(3):
            slice_gradient(field[component], np.int64(z), d[component])
        for n in range(len(target)):
            a, e, i = one + d[0, 0, n], one + d[1, 1, n], one + d[2, 2, n]
            target[n] = (
                a * (e * i - d[1, 2, n] * d[2, 1, n])
                - d[0, 1, n] * (d[1, 0, n] * i - d[1, 2, n] * d[2, 0, n])
                + d[0, 2, n] * (d[1, 0, n] * d[2, 1, n] - e * d[2, 0, n])
            )


def _determinant_on_cpu(field: torch.Tensor) -> torch.Tensor:
    out = empty(field.shape[1:])
    _determinant_kernel(field.float(), out)
    return out


def triple_product(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    """The determinant of three vectors whose components lie along the first axis."""
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )


@fused(_determinant_on_cpu)
def jacobian_determinant(field: torch.Tensor) -> torch.Tensor:
    """The volume ratio of `i + field[i]` at each voxel, of shape (depth, height, width)."""
    identity = torch.eye(3, device=field.device)[..., None, None, None]
    return triple_product(*(spatial_gradient(field) + identity))
