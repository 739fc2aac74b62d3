"""Measures the classifier on the cropped ACDC hearts, with the controls that could unmask it.

python Testing/benchmarks/classifier.py [default seeds ...]
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from suites import DATA

from deepregister import RegistrationSettings, register, train_classifier
from deepregister.files.tables import write_table

COHORT = DATA / "heart-acdc-cropped"
FILES = ("fixed", "moving", "fixed_labels", "moving_labels")
SHUFFLES = 10
VENTRICLES = {"left": 3, "right": 1}


def patients():
    rows = csv.DictReader((COHORT / "pairs.csv").read_text().splitlines())
    return [
        {name: row[name] for name in ("id", "group", "diseased")}
        | {name: str(COHORT.resolve() / row[name]) for name in FILES}
        for row in rows
    ]


def train(title, rows, folder, **options):
    table, began = folder / "pairs.csv", time.perf_counter()
    write_table(table, list(rows[0]), [list(row.values()) for row in rows])
    summary = train_classifier(
        table, folder / "model", target="diseased", overwrite=True, **options
    )
    found = summary["validation"]
    figures = f"AUC {found['auc']['value']:.3f}, balanced {found['balanced_accuracy']:.3f}"
    print(f"\n{title}: {figures}, {time.perf_counter() - began:.0f} s\n{summary['message']}")
    return found


def default(folder):
    rows = patients()
    train("default", rows, folder)
    held_out = csv.DictReader((folder / "model.csv").read_text().splitlines())
    called = np.array([float(row["held_out_probability"] or "nan") > 0.5 for row in held_out])
    groups = np.array([row["group"] for row in rows])
    for group in np.unique(groups):
        print(f"{group}: {called[groups == group].sum()} of {sum(groups == group)} called diseased")


def seeds(folder):
    for seed in range(1, 6):
        train(f"seed {seed}", patients(), folder, seed=seed)


def soft(folder):
    registration = RegistrationSettings(stiffness="soft")
    for seed in range(6):
        train(f"soft, seed {seed}", patients(), folder, registration=registration, seed=seed)


def thickness(folder):
    rows = [row for row in patients() if sitk.ReadImage(row["fixed"]).GetSpacing()[2] > 9.9]
    train("only 10 mm slices", rows, folder)


def still(folder):
    """No motion, with and without noise of 5 in 255 grey levels."""
    rows, random = patients(), np.random.default_rng(0)
    train("moving = fixed", [row | {"moving": row["fixed"]} for row in rows], folder)
    for row in rows:
        scan = sitk.ReadImage(row["fixed"], sitk.sitkFloat32)
        row["moving"] = str(folder / f"{row['id']}.nrrd")
        noisy = sitk.AdditiveGaussianNoise(scan, 5, seed=int(random.integers(1, 2**31)))
        sitk.WriteImage(noisy, row["moving"])
    train("moving = fixed + noise", rows, folder)


def shrunk(folder):
    """One deformation for all, too large to count as noise: the header says 20 % smaller."""
    rows = patients()
    for row in rows:
        scan = sitk.ReadImage(row["fixed"])
        scan.SetSpacing([0.8 * step for step in scan.GetSpacing()])
        row["moving"] = str(folder / f"{row['id']}_shrunk.nrrd")
        sitk.WriteImage(scan, row["moving"])
    train("moving = fixed, shrunk", rows, folder)


def shuffled(folder):
    rows, random, aucs = patients(), np.random.default_rng(0), []
    for _ in range(SHUFFLES):
        values = random.permutation([row["diseased"] for row in rows])
        table = [row | {"diseased": value} for row, value in zip(rows, values, strict=True)]
        aucs.append(train("shuffled", table, folder, repeats=1)["auc"]["value"])
    print(f"\nshuffled: mean AUC {np.mean(aucs):.2f}, from {min(aucs):.2f} to {max(aucs):.2f}")


def blocks(folder):
    train("no labels", patients(), folder, regions="blocks")


def published(folder):
    """One repeat, for the network's cost, and the default on the same folds."""
    for method in ("regional", "published"):
        train(f"{method}, one repeat", patients(), folder, method=method, repeats=1)


def ejection(folder):
    """Each ventricle's change of volume, against that of its labels in the two scans."""
    found, true = [], []
    for row in patients():
        result = register(row["fixed"], row["moving"])
        regions = result.evaluate(fixed_labels=row["fixed_labels"]).structures
        found.append({region.value: region.change_percent for region in regions})
        full, empty = (
            np.bincount(sitk.GetArrayFromImage(sitk.ReadImage(row[name], sitk.sitkUInt8)).ravel())
            for name in ("fixed_labels", "moving_labels")
        )
        true.append(100 * (empty / full - 1))
    for name, value in VENTRICLES.items():
        ours, theirs = ([patient[value] for patient in each] for each in (found, true))
        print(
            f"{name} ventricle: {np.mean(ours):.0f} % by registration, {np.mean(theirs):.0f} % by "
            f"labels, correlation {np.corrcoef(ours, theirs)[0, 1]:.2f}"
        )


if __name__ == "__main__":
    runs = (default, seeds, soft, thickness, still, shrunk, shuffled, blocks, published, ejection)
    by_name = {run.__name__: run for run in runs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(by_name))
    parser.add_argument("--folder", type=Path, help="Keeps the registrations for later runs.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.runs:
            by_name[name](arguments.folder or Path(temporary))
