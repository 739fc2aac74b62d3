"""Builds a network from the description in a model file."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..geometry.grid import Shape, as_shape
from .published import PublishedNetwork
from .pyramid import PyramidNetwork

Network = PublishedNetwork | PyramidNetwork
NAMES = ("published", "pyramid")


@dataclass(frozen=True)
class Architecture:
    name: str
    width: float
    affine_head: bool
    strides: Sequence[Shape] = ()  # a pyramid's, from its input to each next level
    labels: int = 0  # how many it was trained with

    def build(self, device: torch.device | str) -> Network:
        network: Network
        if self.name == "published":
            network = PublishedNetwork(self.width, self.affine_head)
        else:
            strides = [as_shape(stride) for stride in self.strides]
            network = PyramidNetwork(self.width, self.affine_head, strides, self.labels)
        return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
