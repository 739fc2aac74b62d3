"""Thread settings for the processes that are ours: the command line and Slicer's worker."""

import os


def share_cores() -> None:
    """Let waiting OpenMP threads sleep soon. Takes effect only before torch is imported.

    By default they spin, which makes a run several times slower beside other busy programs.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
