"""Linear and deformable registration in one CNN (Christodoulidis et al., MICCAI 2018).

The network predicts an affine grid G_A and a deformable grid G_N. The warped image is
`moving(G_N(G_A(p)))`.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from ..geometry.grid import Grid, affine_matrix
from ..geometry.transform import Affine, DisplacementField, Transform
from ..primitives import sample
from .layers import Block, Convolution, SqueezeExcitation, Standardization, zeroed

ENCODER_WIDTHS = (32, 64, 128, 32, 32)
ENCODER_DILATIONS = (1, 1, 2, 3, 5)
DECODER_WIDTHS = (128, 64, 32, 32, 32)
AFFINE_GAIN = 0.03  # Adam moves every weight equally far, and these move the whole image
MAX_MERGED_VALUES = 30_000_000  # voxels times features; the peak is about 0.6 GB


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the network says about one pair. Axes are in array order."""

    affine_change: torch.Tensor  # A - identity, (3, 4), where the field of view spans -1..1
    spacings: torch.Tensor  # Φ, (3, *shape): from one sampling point to the next, in voxels

    @property
    def displacements(self) -> torch.Tensor:
        """G_N - identity, in voxels. Summing Φ - 1 rather than Φ keeps the small digits."""
        return torch.stack([(self.spacings[axis] - 1).cumsum(axis) for axis in range(3)])

    def affine_voxels(self) -> tuple[torch.Tensor, torch.Tensor]:
        """G_A as a linear part and an offset that act on voxel indices."""
        change = self.affine_change
        half = change.new_tensor(self.spacings.shape[1:]) / 2
        linear = change[:, :3] * half[:, None] / half
        offset = change[:, 3] * half - linear @ (half - 0.5)
        return linear + torch.eye(3, device=change.device), offset

    def map_voxels(self, indices: torch.Tensor) -> torch.Tensor:
        """G_N(G_A(p)) for (N, 3) positions on the network's grid; differentiable."""
        linear, offset = self.affine_voxels()
        moved = torch.addmm(offset, indices, linear.T)
        return moved + sample(self.displacements, moved).T

    def to_transform(self, grid: Grid) -> Transform:
        """The same map in the world, given where the network's grid lies."""
        linear, offset = (part.detach().cpu().numpy() for part in self.affine_voxels())
        matrix: np.ndarray = grid.voxel_to_world @ affine_matrix(linear, offset)
        field = DisplacementField.from_voxels(self.displacements.detach(), grid)
        return Transform((Affine(matrix @ grid.world_to_voxel), field))

    def within_plane(self) -> "Prediction":
        """What happens within the middle slice."""
        change = self.affine_change.clone()
        change[0] = change[:, 0] = 0
        spacings = self.spacings[:, self.spacings.shape[1] // 2, None].clone()
        spacings[0] = 1
        return Prediction(change, spacings)


class PublishedNetwork(nn.Module):
    """`width` scales every layer's channels; 1 is the paper's. It starts as the identity."""

    def __init__(self, width: float = 1.0, affine_head: bool = True) -> None:
        super().__init__()
        encoder = [2, *(max(2, round(width * channels)) for channels in ENCODER_WIDTHS)]
        self.merged_features = sum(encoder)
        self.max_voxels = MAX_MERGED_VALUES // self.merged_features
        decoder = [max(2, round(width * channels)) for channels in DECODER_WIDTHS]
        self.encoder = nn.ModuleList(
            Block(*channels, dilation)
            for channels, dilation in zip(pairwise(encoder), ENCODER_DILATIONS, strict=True)
        )
        self.standardization = Standardization(self.merged_features)
        self.excitation = SqueezeExcitation(self.merged_features)
        self.decoder = nn.Sequential(
            *(Block(*channels) for channels in pairwise([self.merged_features, *decoder]))
        )
        self.spacing_head = zeroed(Convolution(decoder[-1], 3, bias=True))
        self.affine_head = zeroed(nn.Linear(self.merged_features, 12)) if affine_head else None

    def encode(self, images: torch.Tensor) -> torch.Tensor:
        """The input merged with the outputs of all five layers."""
        features = [images]
        for block in self.encoder:
            features.append(block(features[-1]))
        features[0] = images.to(features[-1].dtype)  # or mixed precision would widen them all
        return torch.cat(features, dim=1)

    def forward(self, images: torch.Tensor) -> list[Prediction]:
        """`images` is (batch, 2, depth, height, width): fixed, then moving."""
        merged = self.encode(images.contiguous(memory_format=torch.channels_last_3d))
        averages = self.standardization(merged.mean(dim=(2, 3, 4), dtype=torch.float32))
        logits = self.spacing_head(self.decoder(self.excitation(merged, averages))).float()
        with torch.autocast(images.device.type, enabled=False):
            change = averages.new_zeros(len(images), 3, 4)
            if self.affine_head is not None:
                change = AFFINE_GAIN * self.affine_head(averages).view(-1, 3, 4)
        if images.shape[2] == 1:  # nothing leaves the plane of a 2D image
            free = change.new_tensor([0.0, 1.0, 1.0, 1.0])
            change = change * free[:3, None] * free
            logits = logits * free[:3, None, None, None]
        return list(map(Prediction, change, 2 * logits.sigmoid()))
