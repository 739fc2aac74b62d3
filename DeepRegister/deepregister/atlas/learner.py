"""One network as it learns."""

import copy
from itertools import pairwise

import torch
from torch import nn

from ..training.state import TrainingState

WARM_UP_STEPS = 20


class Learner(TrainingState):
    """Each step is given its rate. `averaged` is what the other network sees, and files hold.

    That copy computes neither gradients nor statistics, so the other's steps cannot change it.
    """

    def __init__(self, network: nn.Module, muon_gain: float) -> None:
        own = copy.deepcopy(network).requires_grad_(True)
        super().__init__(own, 1.0, average_weights=True, muon_gain=muon_gain)
        self._normed_filters = [
            layer.weight.detach()
            for layer, after in pairwise(own.modules())
            if muon_gain and isinstance(layer, nn.Conv3d) and isinstance(after, nn.BatchNorm3d)
        ]

    def learn(self, loss: torch.Tensor, rate: float) -> None:
        self.descend(loss, rate * min(1, (self.step + 1) / WARM_UP_STEPS))
        # A norm hides a filter's length, so one that grew would only learn more slowly.
        for filters in self._normed_filters:
            filters /= torch.linalg.vector_norm(filters, dim=(1, 2, 3, 4), keepdim=True)
