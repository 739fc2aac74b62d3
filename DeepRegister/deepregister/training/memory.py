"""How much memory a training process may plan with."""

import ctypes
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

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
        host_bytes = -team.most(-HOST_SHARE * _host_bytes() / team.local_size)
        if device.type != "cuda":
            return cls(host_bytes)
        return cls(host_bytes, -team.most(-GPU_SHARE * torch.cuda.mem_get_info(device)[0]))

    def holds(self, scans_bytes: float, step_bytes: float) -> bool:
        if self.gpu_bytes is None:
            return scans_bytes + step_bytes <= self.host_bytes
        return scans_bytes <= self.host_bytes and step_bytes <= self.gpu_bytes


def _host_bytes() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong(4 << 20)  # some virtual machines give no answer
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *group_limits_bytes()])


def group_limits_bytes(root: Path = Path("/")) -> list[int]:
    """What a container or a cluster's scheduler allows this process (Linux, cgroup v2)."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return []
    group = Path(membership.read_text().rpartition("::/")[2].partition("\n")[0])
    files = [root / "sys/fs/cgroup" / folder / "memory.max" for folder in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]
