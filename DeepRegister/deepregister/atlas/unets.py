"""The segmentation networks.

Both take images (batch, 1, *shape) and where the voxels lie in the template, and give logits
(batch, *shape, classes). Each size must be a multiple of the product of the strides.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Shape
from ..networks.layers import Convolution

WIDTHS = (32, 64, 96, 128)
PUBLISHED_DOWN = ((8, 16), (16, 32), (32, 64), (64, 64))
PUBLISHED_UP = ((32, 16), (64, 32), (64, 64))  # transposed to the first, convolved to the second


def _layer(inputs: int, outputs: int, stride: Shape = (1, 1, 1)) -> nn.Module:
    convolution, norm = Convolution(inputs, outputs, stride=stride), nn.BatchNorm3d(outputs)
    norm.num_batches_tracked = torch.zeros(())  # whole numbers cannot be averaged with the rest
    nn.init.normal_(convolution.weight, std=(27 * inputs) ** -0.5)
    return nn.Sequential(convolution, norm, nn.LeakyReLU(inplace=True))


def _folded(images: torch.Tensor, stride: Shape) -> torch.Tensor:
    """Each block of `stride` voxels as the channels of one: (batch, *blocks, voxels)."""
    sizes = [
        n for size, step in zip(images.shape[2:], stride, strict=True) for n in (size // step, step)
    ]
    return images.view(-1, *sizes).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)


def _unfolded(blocks: torch.Tensor, stride: Shape) -> torch.Tensor:
    """From (batch, *blocks, voxels * channels) to (batch, *shape, channels)."""
    shape = [size * step for size, step in zip(blocks.shape[1:4], stride, strict=True)]
    voxels = blocks.unflatten(4, (*stride, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return voxels.reshape(len(blocks), *shape, -1)


class CompactUNet(nn.Module):
    """A residual U-Net that never convolves at full resolution, where a CPU waits for memory.

    Blocks of voxels enter as channels and leave as channels, so no detail is lost.
    """

    def __init__(self, width: float, strides: Sequence[Shape], classes: int) -> None:
        super().__init__()
        widths = [max(8, round(width * each)) for each in WIDTHS[: len(strides)]]
        self.strides = strides
        self.stem = _layer(prod(strides[0]) + 3, widths[0])
        self.down = nn.ModuleList(
            _layer(*pair, stride)
            for pair, stride in zip(pairwise(widths), strides[1:], strict=True)
        )
        self.encode = nn.ModuleList(_layer(each, each) for each in widths)
        self.widen = nn.ModuleList(
            nn.Linear(wide, slim * prod(stride))
            for (slim, wide), stride in zip(pairwise(widths), strides[1:], strict=True)
        )
        self.decode = nn.ModuleList(_layer(each, each) for each in widths)
        self.finish = _layer(widths[0], widths[0])
        self.head = nn.Linear(widths[0], classes * prod(strides[0]))
        with torch.no_grad():
            self.head.bias.view(-1, classes)[:, 0] += 3  # most voxels are background

    def forward(self, images: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """`places` is (batch, 3, 4): from the images' indices to the template's, within ±1."""
        blocks = _folded(images, self.strides[0])
        axes = [
            step * torch.arange(size, device=images.device) + (step - 1) / 2
            for size, step in zip(blocks.shape[1:4], self.strides[0], strict=True)
        ]
        where = places[:, None, None, None, :, 3]
        for axis, indices in enumerate(torch.meshgrid(*axes, indexing="ij")):
            where = where + indices[..., None] * places[:, None, None, None, :, axis]
        features = self.stem(torch.cat([blocks, where.clamp(-2, 2)], dim=-1).movedim(-1, 1))
        skips = []
        for level, encode in enumerate(self.encode):
            features = self.down[level - 1](features) if level else features
            features = features + encode(features)
            skips.append(features)
        for level in reversed(range(len(skips))):
            if level < len(self.widen):
                wider = self.widen[level](features.movedim(1, -1))
                features = skips[level] + _unfolded(wider, self.strides[level + 1]).movedim(-1, 1)
            features = features + self.decode[level](features)
        features = features + self.finish(features)
        return _unfolded(self.head(features.movedim(1, -1)), self.strides[0]).float()


class PublishedUNet(nn.Module):
    """DeepAtlas's own: two convolutions a level, max pooling and transposed convolutions."""

    def __init__(self, width: float, strides: Sequence[Shape], classes: int) -> None:
        super().__init__()
        down, up = (
            [[max(2, round(width * each)) for each in pair] for pair in pairs]
            for pairs in (PUBLISHED_DOWN, PUBLISHED_UP)
        )
        self.strides = strides
        self.encode, self.widen, self.decode = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        channels = 1
        for middle, last in down:
            self.encode.append(nn.Sequential(_layer(channels, middle), _layer(middle, last)))
            channels = last
        for level in reversed(range(len(up))):
            (widened, last), stride = up[level], strides[level]
            self.widen.append(nn.ConvTranspose3d(channels, widened, stride, stride))
            merged = widened + down[level][1]
            self.decode.append(nn.Sequential(_layer(merged, last), _layer(last, last)))
            channels = last
        self.head = nn.Linear(channels, classes)

    def forward(self, images: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        skips = [self.encode[0](images)]
        for encode, stride in zip(self.encode[1:], self.strides, strict=True):
            skips.append(encode(functional.max_pool3d(skips[-1], stride)))
        features = skips.pop()
        for widen, decode in zip(self.widen, self.decode, strict=True):
            features = decode(torch.cat([widen(features), skips.pop()], dim=1))
        return self.head(features.movedim(1, -1)).float()
