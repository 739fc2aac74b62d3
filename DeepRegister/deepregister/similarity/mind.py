"""The modality-independent neighbourhood descriptor (MIND; Heinrich et al. 2012)."""

import torch

from ..primitives import blur
from .intensity import MeanSquares

PATCH_SIGMA_VOXELS = 0.8
NOISE_VARIANCE = 1e-4


class Mind(MeanSquares):
    """Describes each voxel by how much its patch resembles the six neighbouring patches."""

    features_depend_on_pose = True

    @staticmethod
    def features(image: torch.Tensor) -> torch.Tensor:
        differences = []
        for dim in (1, 2, 3):
            size = image.shape[dim]
            if size > 1:
                squares = image.diff(dim=dim) ** 2
                first, last = squares.narrow(dim, 0, 1), squares.narrow(dim, size - 2, 1)
                differences += [torch.cat([first, squares], dim), torch.cat([squares, last], dim)]
        distances = blur(torch.cat(differences), PATCH_SIGMA_VOXELS)
        variance = distances.mean(dim=0) + NOISE_VARIANCE
        return torch.exp((distances.amin(dim=0) - distances) / variance)
