"""Builds a network from the description in a model file."""

from dataclasses import dataclass

import torch

from .published import PublishedNetwork

NETWORKS = {"published": PublishedNetwork}


@dataclass(frozen=True)
class Architecture:
    name: str
    width: float
    affine_head: bool

    def build(self, device: torch.device | str) -> PublishedNetwork:
        network = NETWORKS[self.name](self.width, self.affine_head)
        return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
