"""Times batches, and watches warm workers' memory: `python Testing/benchmarks/cohorts.py TASK`."""

import argparse
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import psutil
from interfaces import command_seconds
from suites import DATA

import deepregister
from deepregister.files.folders import labels_in, scans_in
from deepregister.files.tables import write_table

COHORTS = {"small": ("hippocampus", 40), "large": ("brain-oasis", 4)}
REGISTRATIONS, READ_AFTER = 200, (20, 50, 100, 150, 200)


def write_pairs(name: str, count: int, folder: Path) -> Path:
    """Each scan with the next, and their labels."""
    scans = scans_in(DATA / name)[: count + 1]
    if name == "brain-oasis":
        labels = [DATA / name / "labels" / scan.name.replace("_SS", "_glm") for scan in scans]
    else:
        labels = list(labels_in(DATA / name, scans).values())
    rows = [(*pair, *truth) for pair, truth in zip(pairwise(scans), pairwise(labels), strict=True)]
    write_table(folder / "pairs.csv", ("fixed", "moving", "fixed_labels", "moving_labels"), rows)
    return folder / "pairs.csv"


def time_batch(size: str, options: list[str], folder: Path) -> None:
    name, count = COHORTS[size]
    arguments = ("batch", write_pairs(name, count, folder), "-o", folder / "out", *options)
    first, again = command_seconds(*arguments), command_seconds(*arguments)
    print(f"{count} pairs of {name}: {first:.1f} s; again, with nothing changed: {again:.1f} s")


def print_memory(count: int, process: psutil.Process) -> None:
    if count in READ_AFTER:
        print(f"after {count}: {process.memory_info().rss / 1e6:.0f} MB", flush=True)


def watch_batch(folder: Path) -> None:
    ended = []

    def look(case: object) -> None:
        ended.append(case)
        print_memory(len(ended), *psutil.Process().children())

    table = write_pairs("hippocampus", REGISTRATIONS, folder)
    deepregister.register_batch(table, folder / "out", jobs=1, on_case=look)


def watch_slicer() -> None:
    sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "DeepRegister")]
    import slicer

    from DeepRegisterLib import RegistrationLogic
    from DeepRegisterLib.jobs import sharedWorker
    from host.scene import boot

    scene, volumes = boot().scene, slicer.modules.volumes.logic()
    for count, pair in enumerate(pairwise(scans_in(DATA / "hippocampus")[: REGISTRATIONS + 1]), 1):
        nodes = [volumes.AddArchetypeVolume(str(scan), scan.name) for scan in pair]
        RegistrationLogic(scene).register(*nodes)
        scene.Clear(0)
        print_memory(count, psutil.Process(sharedWorker().pid))
    sharedWorker().stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to batch.")
    parser.add_argument("task", choices=[*COHORTS, "batch-memory", "slicer-memory"])
    known, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        if known.task in COHORTS:
            time_batch(known.task, options, Path(folder))
        elif known.task == "batch-memory":
            watch_batch(Path(folder))
        else:
            watch_slicer()


if __name__ == "__main__":
    main()
