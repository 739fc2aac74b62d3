"""DeepAtlas's registration network: a U-Net in VoxelMorph's style that predicts displacements."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Shape, as_shape
from .flows import AffineFlow, Flow, Lattice
from .layers import Convolution, zeroed
from .pyramid import PyramidPrediction

LEVELS = 4


class Displacement(Flow):
    """One step, however steep. It may fold; `register` removes folds from its result."""

    count = 1


class VoxelMorph(nn.Module):
    """`strides` lead from the input to each next level; the paper has four."""

    max_voxels = 4_000_000

    def __init__(self, width: float, strides: Sequence[Shape]) -> None:
        super().__init__()
        strides = [*strides, *[(1, 1, 1)] * LEVELS][:LEVELS]
        slim, first, wide = (max(2, round(width * each)) for each in (8, 16, 32))
        down, up = [first, *[wide] * LEVELS], [wide, wide, wide, slim]
        self.down = nn.ModuleList(
            Convolution(*pair, bias=True, stride=stride)
            for pair, stride in zip(pairwise([2, *down]), [(1, 1, 1), *strides], strict=True)
        )
        self.up = nn.ModuleList(
            Convolution(*pair, bias=True)
            for pair in zip([wide, *[2 * wide] * (LEVELS - 1)], up, strict=True)
        )
        self.finish = Convolution(slim + first, slim, bias=True)
        self.head = zeroed(Convolution(slim, 3, bias=True))

    def forward(self, images: torch.Tensor) -> list[PyramidPrediction]:
        """`images` is (batch, 2, depth, height, width): fixed, then moving."""
        skips = [images]
        for layer in self.down:
            skips.append(layer(skips[-1]).relu_())
        features = skips.pop()
        for layer in self.up:
            features = functional.interpolate(layer(features).relu_(), skips[-1].shape[2:])
            features = torch.cat([features, skips.pop()], dim=1)
        fields = self.head(self.finish(features).relu_()).float()
        lattice = Lattice(as_shape(images.shape[2:]), (1, 1, 1), images.device)
        fields = fields * fields.new_tensor([size > 1 for size in lattice.shape]).view(3, 1, 1, 1)
        still = AffineFlow(images.new_zeros(3, 4), images.new_zeros(3))
        return [PyramidPrediction(still, (Displacement(each, lattice),)) for each in fields]
