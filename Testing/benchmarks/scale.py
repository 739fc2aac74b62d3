"""Time and peak memory against size, on Linux or macOS: python Testing/benchmarks/scale.py"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from suites import cases

BRAIN_MULTIPLES = (1, 3, 10)


def register_once(fixed, moving):
    import deepregister

    warm_up = cases("hippocampus", tuning=True)[0]
    deepregister.register(warm_up.fixed, warm_up.moving)
    began = time.perf_counter()
    result = deepregister.register(fixed, moving)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_gb = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    print(f"{result.fixed.grid.voxel_count / 1e6:.1f} M voxels: {seconds:.1f} s, {peak_gb:.2f} GB")


def write_pairs(folder):
    import known_warps
    import SimpleITK as sitk

    known_warps.large_motion(folder)
    brain = cases("brain", tuning=True)[0]
    for multiple in BRAIN_MULTIPLES:
        for side, path in (("fixed", brain.fixed), ("moving", brain.moving)):
            image = sitk.ReadImage(path)
            grid = known_warps.lattice(image, multiple ** (-1 / 3))
            sitk.WriteImage(sitk.Resample(image, grid), folder / f"brain_x{multiple}_{side}.mha")


def main():
    """Each step has a process of its own, since a child's peak memory starts at its parent's."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__, folder], check=True)
        for fixed in sorted(Path(folder).glob("*_fixed.mha")):
            print(fixed.name.removesuffix("_fixed.mha"), end=", ", flush=True)
            moving = fixed.with_name(fixed.name.replace("_fixed", "_moving"))
            subprocess.run([sys.executable, __file__, fixed, moving], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case [folder]:
            write_pairs(Path(folder))
        case pair:
            register_once(*pair)
