"""Times batches, and watches warm workers' memory: `python Testing/benchmarks/cohorts.py TASK`."""

import argparse
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil
from interfaces import command_seconds
from suites import DATA

import deepregister
from deepregister.files.folders import labels_in, scans_in
from deepregister.files.tables import write_table

COHORTS = {"small": ("hippocampus", 40), "large": ("brain-oasis", 4)}
REGISTRATIONS, STRETCH = 200, 50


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


def note_memory(readings_mb: list[float], process: psutil.Process) -> None:
    """A batch's process is already in its next case, so single readings scatter."""
    readings_mb.append(process.memory_info().rss / 1e6)
    if len(readings_mb) % STRETCH == 0:
        last = readings_mb[-STRETCH:]
        spread = f"median {median(last):.0f} MB, from {min(last):.0f} to {max(last):.0f}"
        print(f"the {STRETCH} up to {len(readings_mb)}: {spread}", flush=True)


def watch_batch(folder: Path) -> None:
    readings_mb = []

    def look(case: object) -> None:
        note_memory(readings_mb, *psutil.Process().children())

    table = write_pairs("hippocampus", REGISTRATIONS, folder)
    deepregister.register_batch(table, folder / "out", jobs=1, on_case=look)


def watch_slicer() -> None:
    sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "DeepRegister")]
    import slicer

    from DeepRegisterLib import RegistrationLogic
    from DeepRegisterLib.jobs import sharedWorker
    from host.scene import boot

    scene, volumes = boot().scene, slicer.modules.volumes.logic()
    readings_mb = []
    for pair in pairwise(scans_in(DATA / "hippocampus")[: REGISTRATIONS + 1]):
        nodes = [volumes.AddArchetypeVolume(str(scan), scan.name) for scan in pair]
        RegistrationLogic(scene).register(*nodes)
        scene.Clear(0)
        note_memory(readings_mb, psutil.Process(sharedWorker().pid))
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
