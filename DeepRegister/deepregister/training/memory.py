"""How much memory a training process may plan with."""

from dataclasses import dataclass

import torch

from ..machine import host_bytes
from .team import Team

HOST_SHARE = 0.5  # of the whole, since what is free changes from one run to the next
GPU_SHARE = 0.8  # of what is free


@dataclass(frozen=True)
class Memory:
    host_bytes: float
    gpu_bytes: float | None = None

    @classmethod
    def at_hand(cls, device: torch.device, team: Team) -> "Memory":
        """The least of any member, so that all make the same plan."""
        own_bytes = -team.most(-HOST_SHARE * host_bytes() / team.local_size)
        if device.type != "cuda":
            return cls(own_bytes)
        return cls(own_bytes, -team.most(-GPU_SHARE * torch.cuda.mem_get_info(device)[0]))

    def holds(self, scans_bytes: float, step_bytes: float) -> bool:
        if self.gpu_bytes is None:
            return scans_bytes + step_bytes <= self.host_bytes
        return scans_bytes <= self.host_bytes and step_bytes <= self.gpu_bytes
