"""Times whole commands, start-up included: `python Testing/benchmarks/interfaces.py [CASE...]`."""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from suites import DATA

import deepregister
from deepregister.files.images import read_image, write_image

SCANS = {
    "small": (
        "hippocampus/images/hippocampus_001.nii.gz",
        "hippocampus/images/hippocampus_003.nii.gz",
    ),
    "brain": ("brain-oasis/images/1000_SS.nii.gz", "brain-oasis/images/1001_SS.nii.gz"),
    "large": ("lung-popi/phase00_fullres.nii.gz", "lung-popi/phase50_lowres.nii.gz"),
}


def command_seconds(*arguments: object) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "deepregister", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def labels_of(scan: Path, folder: Path) -> Path:
    """The data set's own labels or, for the CT, its lungs, soft tissue and bone by threshold."""
    if scan.parent.name == "images":
        return scan.parents[1] / "labels" / scan.name.replace("_SS", "_glm")
    image = read_image(scan)
    tissue = np.digitize(ndimage.uniform_filter(image.voxels, 3), [-950, -400, 200])
    write_image(replace(image, voxels=tissue.astype(np.uint8)), folder / scan.name)
    return folder / scan.name


def time_case(name: str, folder: Path) -> dict[str, float]:
    fixed, moving = (DATA / scan for scan in SCANS[name])
    fixed_labels, moving_labels = labels_of(fixed, folder), labels_of(moving, folder)
    labels = ("--fixed-labels", fixed_labels, "--moving-labels", moving_labels)
    transform = folder / "out" / "transform.h5"
    seconds = {"register": command_seconds("register", fixed, moving, "-o", transform.parent)}
    if name != "large":
        began = time.perf_counter()
        deepregister.register(fixed, moving)
        seconds["the registration itself"] = time.perf_counter() - began
        seconds["register with labels"] = command_seconds(
            "register", fixed, moving, *labels, "-o", folder / "labelled"
        )
    # Always onto the fixed grid and from a scan of its size, whichever the direction.
    for title, source, options in (
        ("apply, image", fixed, ()),
        ("apply, labels", fixed_labels, ()),
        ("apply, image, inverse", fixed, ("--inverse",)),
    ):
        output = ("-o", folder / "applied.nii.gz", "--overwrite")
        seconds[title] = command_seconds(
            "apply", transform, source, "--reference", fixed, *output, *options
        )
    seconds["evaluate with labels"] = command_seconds(
        "evaluate", transform, fixed, moving, *labels, "-o", folder / "evaluated"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(SCANS), help=", ".join(SCANS))
    cases = parser.parse_args().cases
    print(f"{'':8}{'--help':26}{command_seconds('--help'):6.2f} s")
    deepregister.register(*(DATA / scan for scan in SCANS["small"])).evaluate()  # compiles
    for name in cases:
        with tempfile.TemporaryDirectory() as folder:
            for title, seconds in time_case(name, Path(folder)).items():
                print(f"{name:8}{title:26}{seconds:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
