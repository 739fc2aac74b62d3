"""Checks and times the CUDA path against the CPU's: python Testing/benchmarks/gpu.py

Runs from a bare checkout with only torch, numpy, scipy and numba, on a generated 1 mm pair of a
brain's size.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "DeepRegister"), str(ROOT / "Testing")]

from deepregister import pipeline  # noqa: E402
from deepregister.geometry.grid import Grid  # noqa: E402
from deepregister.settings import RegistrationSettings  # noqa: E402
from engine.textures import inner_points, mean_error_mm, scans  # noqa: E402

RUNS = 3
MAX_DISAGREEMENT_MM = 0.05


def timed(images, device):
    """The outcome of the fastest run; the first one compiles and allocates."""
    runs = []
    for _ in range(RUNS):
        began = time.perf_counter()
        outcome = pipeline.run(*images, RegistrationSettings(device=device))
        runs.append((time.perf_counter() - began, outcome))
    return min(runs, key=lambda run: run[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    grid = Grid.axis_aligned((167, 214, 162), 1.0, (-80, -106, -83))
    images = scans(grid, grid, radii_mm=np.array([68, 90, 70]))
    points, outcomes = inner_points(images[0]), []
    for name in (device, "cpu"):
        seconds, outcome = timed(images, name)
        outcomes.append(outcome)
        stages = ", ".join(f"{stage.name} {stage.seconds:.3f}" for stage in outcome.stages)
        error_mm = mean_error_mm(outcome.transform, points)
        print(f"{outcome.device}: {seconds:.3f} s ({stages}); error {error_mm:.3f} mm")
    tested, on_cpu = outcomes
    apart_mm = mean_error_mm(tested.transform, points, on_cpu.transform.map_points)
    print(f"The two results are {apart_mm:.4f} mm apart.", *tested.notes)
    sys.exit(apart_mm > MAX_DISAGREEMENT_MM or bool(tested.notes))


if __name__ == "__main__":
    main()
