"""The primitives of one descent step: the force, its scaling, and composition."""

import numpy as np
import torch
from numba import prange

from ..primitives import spatial_gradient
from ..primitives.derivatives import slice_gradient
from ..primitives.dispatch import empty, fused, inline, kernel, serial

Triple = tuple[float, float, float]


@serial
def _force_slice(descent: np.ndarray, warped: np.ndarray, z: int, out: np.ndarray) -> None:
    gradient = np.empty((3, warped.shape[2] * warped.shape[3]), np.float32)
    for channel in range(len(warped)):
        slice_gradient(warped[channel], z, gradient)
        pull = descent[channel, z].ravel()
        for axis in range(3):
            target, slope = out[axis, z].ravel(), gradient[axis]
            if channel == 0:
                for n in range(len(pull)):
                    target[n] = pull[n] * slope[n]
            else:
                for n in range(len(pull)):
                    target[n] += pull[n] * slope[n]


@kernel
def _force_kernel(descent: np.ndarray, warped: np.ndarray, out: np.ndarray) -> None:
    for z in prange(warped.shape[1]):
        _force_slice(descent, warped, np.int64(z), out)


def _force_on_cpu(descent: torch.Tensor, warped: torch.Tensor) -> torch.Tensor:
    out = empty((3, *warped.shape[1:]))
    _force_kernel(descent, warped, out)
    return out


@fused(_force_on_cpu)
def force(descent: torch.Tensor, warped: torch.Tensor) -> torch.Tensor:
    """How fast the cost falls as each voxel of `warped` is taken from farther along each axis."""
    return (descent[:, None] * spatial_gradient(warped)).sum(dim=0)


@serial
def _adam_slice(pull: np.ndarray, state: np.ndarray, constants: np.ndarray, z: int) -> None:
    forget, forget_square, step, unbias, floor = constants[:5]
    square = state[3, z].ravel()
    scale = np.empty(len(square), np.float32)
    a, b, c = pull[0, z].ravel(), pull[1, z].ravel(), pull[2, z].ravel()
    ka, kb, kc = constants[5:]
    for n in range(len(square)):
        square[n] += forget_square * (
            ka * a[n] * a[n] + kb * b[n] * b[n] + kc * c[n] * c[n] - square[n]
        )
        scale[n] = step / (np.sqrt(square[n] * unbias) + floor)
    for axis in range(3):
        line, mean, k = pull[axis, z].ravel(), state[axis, z].ravel(), constants[5 + axis]
        for n in range(len(line)):
            mean[n] += forget * (line[n] - mean[n])
            line[n] = k * scale[n] * mean[n]


@kernel
def _adam_kernel(pull: np.ndarray, state: np.ndarray, constants: np.ndarray) -> None:
    for z in prange(pull.shape[1]):
        _adam_slice(pull, state, constants, np.int64(z))


def _adam_on_cpu(
    pull: torch.Tensor,
    state: torch.Tensor,
    rates: tuple[float, float],
    step: float,
    unbias: float,
    floor: torch.Tensor,
    mobility: Triple,
) -> torch.Tensor:
    _adam_kernel(pull, state, np.array([*rates, step, unbias, floor.item(), *mobility], np.float32))
    return pull


@fused(_adam_on_cpu)
def adam_step(
    pull: torch.Tensor,
    state: torch.Tensor,
    rates: tuple[float, float],
    step: float,
    unbias: float,
    floor: torch.Tensor,
    mobility: Triple,
) -> torch.Tensor:
    """Adam's step with one second moment for each voxel, so that it keeps the force's direction.

    `state` holds the three mean forces and the mean square, and is updated at `rates`.
    `mobility` weighs the axes. May overwrite `pull`.
    """
    state[:3].lerp_(pull, rates[0])
    square = sum(k * component**2 for k, component in zip(mobility, pull, strict=True))
    state[3].lerp_(square, rates[1])
    scale = step / ((state[3] * unbias).sqrt() + floor)
    return torch.stack([k * scale * mean for k, mean in zip(mobility, state[:3], strict=True)])


@serial
def _compose_slice(field: np.ndarray, step: np.ndarray, z: int, out: np.ndarray) -> None:
    a, b, c = step[0, z].ravel(), step[1, z].ravel(), step[2, z].ravel()
    gradient = np.empty((3, len(a)), np.float32)
    by_z, by_y, by_x = gradient[0], gradient[1], gradient[2]
    for axis in range(3):
        slice_gradient(field[axis], z, gradient)
        target, old, own = out[axis, z].ravel(), field[axis, z].ravel(), step[axis, z].ravel()
        for n in range(len(a)):
            target[n] = old[n] + own[n] + a[n] * by_z[n] + b[n] * by_y[n] + c[n] * by_x[n]


@kernel
def _compose_kernel(field: np.ndarray, step: np.ndarray, out: np.ndarray) -> None:
    for z in prange(field.shape[1]):
        _compose_slice(field, step, np.int64(z), out)


def _compose_on_cpu(field: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    out = empty(field.shape)
    _compose_kernel(field, step, out)
    return out


@fused(_compose_on_cpu)
def compose_small(field: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    """The field of `step` followed by `field`, to first order: for steps under a voxel."""
    return field + step + (spatial_gradient(field) * step).sum(dim=1)
