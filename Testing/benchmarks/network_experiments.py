"""Analogues of the CNN paper's experiments: python Testing/benchmarks/network_experiments.py

Trains both architectures, with and without the affine head and without labels, on each of three
sets, and prints one table. Models and scores are kept in the folder, so a stopped run goes on.
"""

import argparse
import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from compare import run_tool
from scoring import folded_voxels, landmark_errors_mm, score
from suites import DATA, cases, cropped_hearts

import deepregister
from deepregister.files.tables import write_table
from deepregister.training.settings import TrainingSettings

STEPS = {"published": 2000, "pyramid": 1000}  # about the same time
TESTS = {
    "heart": cropped_hearts(range(5, 101, 5)),
    "breathing": cases("breathing"),
    "hippocampus": cases("hippocampus"),
}


def training_data(name, folder):
    """None of it has a scan of the tests."""
    if name == "heart":
        hearts = cropped_hearts(number for number in range(1, 101) if number % 5)
        table = folder / "hearts.csv"
        write_table(table, ["fixed", "moving"], [[each.fixed, each.moving] for each in hearts])
        return table
    if name == "breathing":
        scans = [DATA / "lung-popi" / f"phase{tenth}0_lowres.nii.gz" for tenth in "023789"]
    else:
        scans = sorted((DATA / "hippocampus" / "images").iterdir())[:180]
    for scan in scans:
        (folder / scan.name).symlink_to(scan.resolve())
    return folder


def transforms(row, name, options, scratch):
    if row == "Unregistered":
        return [sitk.Transform() for _ in TESTS[name]]
    if row == "ANTs SyN":
        return list(
            map(sitk.ReadTransform, run_tool(row, TESTS[name], options.peer_python, scratch))
        )
    model = row
    if row != "general":
        architecture, head = row.split(", ")
        model = options.folder / f"{name}-{architecture}-{head.split()[0]}.safetensors"
        settings = TrainingSettings(
            architecture,
            steps=STEPS[architecture],
            affine_head=head == "with affine",
            label_weight=0,
        )
        deepregister.train_registration(
            training_data(name, scratch), model, settings, overwrite=True
        )
    results = (
        deepregister.register(case.fixed, case.moving, model=str(model), network_only=True)
        for case in TESTS[name]
    )
    return [result.transform.to_sitk() for result in results]


def cell(test_cases, found):
    if test_cases[0].has_landmarks:
        errors_mm = np.concatenate(list(map(landmark_errors_mm, test_cases, found)))
        means = [*np.abs(errors_mm).mean(axis=0), np.linalg.norm(errors_mm, axis=1).mean()]
        text = " | ".join(f"{mean:.2f}" for mean in means)
    else:
        dice = list(map(score, test_cases, found))
        text = f"{np.mean(dice):.3f} ± {np.std(dice):.3f}"
    folded = sum(map(folded_voxels, test_cases, found))
    return text + (f", {folded:,} folded" if folded else "")


def main():
    networks = [f"{name}, {head} affine" for name, head in product(STEPS, ("without", "with"))]
    rows = ["Unregistered", "ANTs SyN", *networks, "general"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/experiments"))
    parser.add_argument("--rows", nargs="*", choices=rows, default=rows)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with antspyx")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(
        "| | Heart, Dice | Lung: dx | dy | dz | ds, mm | Hippocampus, Dice |\n" + "|---" * 7 + "|"
    )
    for row in options.rows:
        path = options.folder / f"{row}.json"
        cells = json.loads(path.read_text()) if path.exists() else {}
        for name in [name for name in TESTS if name not in cells]:
            with tempfile.TemporaryDirectory() as scratch:
                cells[name] = cell(TESTS[name], transforms(row, name, options, Path(scratch)))
            path.write_text(json.dumps(cells))
        print(f"| {row} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
