"""What the Slicer logic adds to the engine's time on a 1 mm brain pair, both warm.

`python Testing/benchmarks/slicer_overhead.py FIXED MOVING`
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import slicer

import deepregister
from deepregister.files.images import read_image
from DeepRegisterLib import RegistrationLogic
from host.scene import boot


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs=2, help="the fixed and the moving scan")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    logic = RegistrationLogic(boot().scene)
    volumes = slicer.modules.volumes.logic()
    nodes = [volumes.AddArchetypeVolume(path, Path(path).name) for path in arguments.scans]
    images = [read_image(path) for path in arguments.scans]
    runs = {
        "engine, arrays to the transform": lambda: deepregister.register(*images),
        "logic, nodes to the transform and the warped volume": lambda: logic.register(*nodes),
    }
    seconds = {name: [] for name in runs}
    for _ in range(1 + arguments.repeats):  # the first round warms both up
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    engine, through_logic = (statistics.median(times[1:]) for times in seconds.values())
    for name, times in seconds.items():
        print(f"{name}: {', '.join(f'{value:.2f}' for value in times[1:])} s")
    print(f"overhead, between the medians: {through_logic - engine:.2f} s")


if __name__ == "__main__":
    main()
