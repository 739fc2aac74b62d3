"""Thread settings for the processes that are ours: the shell's, Slicer's worker and a batch's."""

import os

# By default waiting OpenMP threads spin, which is several times slower beside other busy programs.
SHORT_SPIN = {"GOMP_SPINCOUNT": "3000"}
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def share_cores() -> None:
    """Let waiting OpenMP threads sleep soon. Takes effect only before torch is imported."""
    for name, value in SHORT_SPIN.items():
        os.environ.setdefault(name, value)


def child_environment(threads: int) -> dict[str, str]:
    """For a process whose libraries use `threads` each, or as few as the user has asked for."""
    environment = SHORT_SPIN | dict(os.environ)
    for name in THREAD_COUNTS:
        own = environment.get(name, "")
        environment[name] = own if own.isdecimal() and 0 < int(own) < threads else str(threads)
    return environment
