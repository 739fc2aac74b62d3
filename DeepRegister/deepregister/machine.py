"""This process's memory. Standard library only."""

import ctypes
import os
import sys
from pathlib import Path


def host_bytes() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong(4 << 20)  # some virtual machines give no answer
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *group_limits_bytes()])


def return_free_memory() -> None:
    """For a process between jobs. glibc keeps what was freed, in holes that grow with each job."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def group_limits_bytes(root: Path = Path("/")) -> list[int]:
    """What a container or a cluster's scheduler allows this process (Linux, cgroup v2)."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return []
    group = Path(membership.read_text().rpartition("::/")[2].partition("\n")[0])
    files = [root / "sys/fs/cgroup" / folder / "memory.max" for folder in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]
