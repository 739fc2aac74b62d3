"""The processes that `torchrun` has started for one training. A lone process is a team of one."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from ..preparation import choose_device


@dataclass(frozen=True)
class Team:
    """All members must call `total`, `most` and `wrap` together."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # the members on this machine

    @classmethod
    def of_this_process(cls) -> "Team":
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        return cls(*(int(os.environ[name]) for name in names))

    @property
    def leads(self) -> bool:
        """Whether this member reports and writes."""
        return self.rank == 0

    @contextmanager
    def assembled(self, device_name: str) -> Iterator[torch.device]:
        """Yields this member's device."""
        device = choose_device(device_name)
        if self.size == 1:
            yield device
            return
        if device.type == "cuda":
            device = choose_device(f"cuda:{(device.index or 0) + self.local_rank}")
            torch.cuda.set_device(device)
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        try:
            yield device
            distributed.barrier()
        finally:
            # Gloo's threads end only with the last user of the group. One that is still freeing
            # a tensor when Python exits aborts the process.
            gc.collect()
            distributed.destroy_process_group()

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def total(self, value: float) -> float:
        return value if self.size == 1 else _reduced(value, "SUM")

    def most(self, value: float) -> float:
        return value if self.size == 1 else _reduced(value, "MAX")

    def wrap(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the team."""
        return network if self.size == 1 else nn.parallel.DistributedDataParallel(network)


def _reduced(value: float, operation: str) -> float:
    tensor = torch.tensor(value, dtype=torch.float64)
    distributed.all_reduce(tensor, getattr(distributed.ReduceOp, operation))
    return tensor.item()
