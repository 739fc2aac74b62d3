"""Filters along one axis as matrix products, which suit a GPU and autograd."""

import numpy as np
import torch


def mirrored(indices: np.ndarray, size: int) -> np.ndarray:
    """Indices reflected into 0..size-1 about the outer faces of the edge voxels."""
    folded = indices % (2 * size)
    return np.minimum(folded, 2 * size - 1 - folded)


def dense_matrix(
    columns: np.ndarray, weights: np.ndarray, size: int, device: torch.device
) -> torch.Tensor:
    """The matrix whose row r has `weights[r]` at `columns[r]`."""
    matrix = np.zeros((len(columns), size), np.float32)
    np.add.at(matrix, (np.arange(len(columns))[:, None], columns), weights)
    with torch.inference_mode(False):  # callers cache it, and training may use it later
        return torch.from_numpy(matrix).to(device)


def multiply_axis(volume: torch.Tensor, matrix: torch.Tensor, axis: int) -> torch.Tensor:
    """Multiply spatial axis `axis` of a (channels, depth, height, width) volume by `matrix`."""
    matrix = matrix.to(volume.dtype)
    if axis == 2:
        return volume @ matrix.T
    if axis == 1:
        return matrix @ volume
    return (matrix @ volume.flatten(2)).unflatten(2, volume.shape[2:])
