"""Train the published CNN on hippocampus crops without labels, and score it on unseen ones.

    python Testing/benchmarks/network_hippocampus.py MODEL [--tuning] [training options]

MODEL is trained by the real command unless it exists. The first 180 scans train and validate, and
the suite's 20 pairs test. With --tuning the first 140 train and the next 40 are scored.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from suites import DATA, cases

import deepregister
from deepregister.networks.card import read_card

SCANS = sorted((DATA / "hippocampus" / "images").iterdir())


def train(model, scans, options):
    with tempfile.TemporaryDirectory() as folder:
        for scan in scans:
            shutil.copy(scan, folder)
        command = [sys.executable, "-m", "deepregister", "train", "registration", folder]
        subprocess.run([*command, "--architecture", "published", "-o", model, *options], check=True)


def score(transform, fixed, moving):
    """Mean Dice and the number of folded voxels, from the transform alone, by SimpleITK."""
    truth, labels = (sitk.ReadImage(p.parents[1] / "labels" / p.name) for p in (fixed, moving))
    warped = sitk.Resample(labels, truth, transform, sitk.sitkNearestNeighbor)
    first, second = sitk.GetArrayFromImage(truth), sitk.GetArrayFromImage(warped)
    dice = [
        2 * np.sum((first == k) & (second == k)) / (np.sum(first == k) + np.sum(second == k))
        for k in (1, 2)
    ]
    to_field = sitk.TransformToDisplacementFieldFilter()
    to_field.SetReferenceImage(truth)
    directions = np.reshape(truth.GetDirection(), (3, 3))
    field_voxels = sitk.GetArrayFromImage(to_field.Execute(transform)) @ directions
    field_voxels /= truth.GetSpacing()
    jacobians = np.eye(3) + np.stack(np.gradient(field_voxels, axis=(2, 1, 0)), axis=-1)
    return np.mean(dice), np.sum(np.linalg.det(jacobians) <= 0)


def report(name, pairs, options):
    def register(pair):
        if options is None:
            return sitk.Transform()
        return deepregister.register(*pair, **options).transform.to_sitk()

    register(pairs[0])  # warm up
    began = time.perf_counter()
    transforms = [register(pair) for pair in pairs]
    seconds = (time.perf_counter() - began) / len(pairs)
    dice, folded = np.transpose([score(t, *p) for t, p in zip(transforms, pairs, strict=True)])
    print(
        f"{name:<32} Dice {dice.mean():.3f}, worst {dice.min():.3f}, "
        f"{folded.sum():.0f} folded voxels, {seconds:.3f} s a pair"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--tuning", action="store_true")
    arguments, training_options = parser.parse_known_args()
    model = arguments.model
    if arguments.tuning:
        scans, pairs = SCANS[:140], list(zip(SCANS[140:180:2], SCANS[141:180:2], strict=True))
    else:
        scans, pairs = SCANS[:180], [(case.fixed, case.moving) for case in cases("hippocampus")]
    if not Path(model).exists() or "--resume" in training_options:
        train(model, scans, training_options)
    print(read_card(model).describe())
    for name, options in {
        "unregistered": None,
        "network only": {"model": model, "network_only": True},
        "affine": {"until": "affine"},
        "affine, network": {"model": model, "refine": False},
        "affine, network, refinement": {"model": model},
        "affine, refinement": {},
    }.items():
        report(name, pairs, options)


if __name__ == "__main__":
    main()
