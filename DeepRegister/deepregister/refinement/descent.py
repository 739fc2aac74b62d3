"""The primitives of one descent step: the force, and its composition onto the field."""

import numpy as np
import torch
from numba import prange

from ..primitives import spatial_gradient
from ..primitives.derivatives import slice_gradient
from ..primitives.dispatch import empty, fused, kernel, serial

Triple = tuple[float, float, float]


def as_triple(values: np.ndarray) -> Triple:
    z, y, x = values.tolist()
    return z, y, x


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
def _advance_slice(
    field: np.ndarray,
    velocity: np.ndarray,
    pull: np.ndarray,
    constants: np.ndarray,
    z: int,
    out: np.ndarray,
) -> None:
    momentum, per_square = constants[3], np.float32(1) / (constants[4] * constants[4])
    for axis in range(3):
        own, push, gain = velocity[axis, z].ravel(), pull[axis, z].ravel(), constants[axis]
        for n in range(len(own)):
            own[n] = momentum * own[n] + gain * push[n]
    a, b, c = velocity[0, z].ravel(), velocity[1, z].ravel(), velocity[2, z].ravel()
    for n in range(len(a)):
        square = a[n] * a[n] + b[n] * b[n] + c[n] * c[n]
        brake = np.float32(1) / np.sqrt(np.float32(1) + per_square * square)
        a[n], b[n], c[n] = brake * a[n], brake * b[n], brake * c[n]
    gradient = np.empty((3, len(a)), np.float32)
    by_z, by_y, by_x = gradient[0], gradient[1], gradient[2]
    for axis in range(3):
        slice_gradient(field[axis], z, gradient)
        target, old, own = out[axis, z].ravel(), field[axis, z].ravel(), velocity[axis, z].ravel()
        for n in range(len(a)):
            by_z[n] = a[n] * by_z[n] + b[n] * by_y[n] + c[n] * by_x[n]
        for n in range(len(a)):
            target[n] = old[n] + own[n] + by_z[n]


@kernel
def _advance_kernel(
    field: np.ndarray,
    velocity: np.ndarray,
    pull: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    for z in prange(field.shape[1]):
        _advance_slice(field, velocity, pull, constants, np.int64(z), out)


def _advance_on_cpu(
    field: torch.Tensor,
    velocity: torch.Tensor,
    pull: torch.Tensor,
    gains: Triple,
    momentum: float,
    max_step_voxels: float,
) -> torch.Tensor:
    out = empty(field.shape)
    constants = np.array([*gains, momentum, max_step_voxels], np.float32)
    _advance_kernel(field, velocity, pull, constants, out)
    return out


@fused(_advance_on_cpu)
def advance(
    field: torch.Tensor,
    velocity: torch.Tensor,
    pull: torch.Tensor,
    gains: Triple,
    momentum: float,
    max_step_voxels: float,
) -> torch.Tensor:
    """Accelerate `velocity`, in place, and return the field of that step followed by `field`.

    Steps stay under a voxel, so the composition needs only the field's first derivatives.
    """
    for component, push, gain in zip(velocity, pull, gains, strict=True):
        component.mul_(momentum).add_(push, alpha=gain)
    velocity *= torch.rsqrt(1 + velocity.square().sum(dim=0) / max_step_voxels**2)
    return field + velocity + (spatial_gradient(field) * velocity).sum(dim=1)
