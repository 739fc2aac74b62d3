"""How many cases this machine can run at a time."""

import shutil
from contextlib import suppress
from pathlib import Path

from joblib import cpu_count

from ..errors import InputError
from ..files.images import read_grid
from ..machine import host_bytes
from .cases import SIDES
from .records import Task

MEMORY_SHARE = 0.7
PROCESS_BYTES, BYTES_PER_VOXEL = 0.8e9, 60  # a little above the peaks in the scale benchmark
JOBS_ON_A_GPU = 3  # so that it works while others read and write


def share_out(tasks: list[Task], jobs: int | None) -> tuple[int, int]:
    """The number of processes, and the threads of each.

    Whole cases side by side keep cores busier than one case's threads, so threads get only the
    cores that are left over.
    """
    cores = cpu_count()
    if jobs is None:
        fitting = MEMORY_SHARE * host_bytes() // (PROCESS_BYTES + BYTES_PER_VOXEL * _voxels(tasks))
        jobs = min(cores, int(fitting), JOBS_ON_A_GPU if _uses_gpu(tasks[0]) else cores)
    jobs = max(1, min(jobs, len(tasks)))
    return jobs, max(1, cores // jobs)


def _voxels(tasks: list[Task]) -> int:
    """Of the scan that is largest on disk."""
    scans = {task.case.files[side] for task in tasks for side in SIDES}
    with suppress(InputError, OSError):  # its own case will say what is wrong
        return read_grid(max(scans, key=_stored_bytes))[0].voxel_count
    return 0


def _stored_bytes(scan: Path) -> int:
    with suppress(OSError):
        return sum(file.stat().st_size for file in (scan.rglob("*") if scan.is_dir() else [scan]))
    return 0


def _uses_gpu(task: Task) -> bool:
    if task.settings.device == "cpu" or not shutil.which("nvidia-smi"):
        return False
    import torch  # takes a second, hence the cheap test before it

    return torch.cuda.is_available()
