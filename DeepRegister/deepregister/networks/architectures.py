"""Builds a network from the description in a model file."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..geometry.grid import Shape, as_shape
from .published import PublishedNetwork
from .pyramid import PyramidNetwork
from .recurrent import RecurrentNetwork
from .voxelmorph import VoxelMorph

Network = PublishedNetwork | PyramidNetwork | RecurrentNetwork | VoxelMorph
NAMES = ("published", "pyramid", "recurrent", "voxelmorph")


@dataclass(frozen=True)
class Architecture:
    name: str
    width: float
    affine_head: bool
    strides: Sequence[Shape] = ()  # a pyramid's, from its input to each next level
    labels: int = 0  # how many it was trained with

    def build(self, device: torch.device | str) -> Network:
        network: Network
        strides = [as_shape(stride) for stride in self.strides]
        if self.name == "published":
            network = PublishedNetwork(self.width, self.affine_head)
        elif self.name == "recurrent":
            network = RecurrentNetwork(self.width)
        elif self.name == "voxelmorph":
            network = VoxelMorph(self.width, strides)
        else:
            network = PyramidNetwork(self.width, self.affine_head, strides, self.labels)
        return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
