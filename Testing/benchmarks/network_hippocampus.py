"""Train a network on hippocampus crops, and score it on unseen ones.

    python Testing/benchmarks/network_hippocampus.py MODEL [--tuning] [--labels] [training options]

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
from scoring import folded_voxels, score
from suites import DATA, cases

import deepregister
from deepregister.files.images import read_image
from deepregister.geometry.transform import Transform
from deepregister.networks.card import read_card
from deepregister.networks.model import load_model
from deepregister.preparation import prepare

SCANS = sorted((DATA / "hippocampus" / "images").iterdir())


def train(model, scans, labels, options):
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("images", "labels") if labels else ("images",):
            Path(folder, kind).mkdir()
            for scan in scans:
                shutil.copy(scan.parents[1] / kind / scan.name, Path(folder, kind))
        command = [sys.executable, "-m", "deepregister", "train", "registration", folder]
        subprocess.run([*command, "-o", model, *options], check=True)


def report(name, pairs, options):
    def register(pair):
        if options is None:
            return sitk.Transform()
        return deepregister.register(pair.fixed, pair.moving, **options).transform.to_sitk()

    register(pairs[0])  # warm up
    began = time.perf_counter()
    transforms = [register(pair) for pair in pairs]
    seconds = (time.perf_counter() - began) / len(pairs)
    dice, folded = (np.array(list(map(f, pairs, transforms))) for f in (score, folded_voxels))
    print(
        f"{name:<32} Dice {dice.mean():.3f}, worst {dice.min():.3f}, "
        f"{folded.sum():.0f} folded voxels, {seconds:.3f} s a pair"
    )


def time_pass(model, pairs):
    """From two scans in memory to the transform, with the model loaded."""
    model, seconds = load_model(model), []
    for pair in (pairs[0], *pairs):
        images = [read_image(path) for path in (pair.fixed, pair.moving)]
        began = time.perf_counter()
        model.register(prepare(*images), Transform())
        seconds.append(time.perf_counter() - began)
    print(f"the network's pass: {np.mean(seconds[1:]):.4f} s a pair")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--labels", action="store_true", help="Train with the labels.")
    arguments, training_options = parser.parse_known_args()
    model = arguments.model
    if arguments.tuning:
        scans, pairs = SCANS[:140], cases("hippocampus", tuning=True)[-20:]
    else:
        scans, pairs = SCANS[:180], cases("hippocampus")
    if not Path(model).exists() or "--resume" in training_options:
        train(model, scans, arguments.labels, training_options)
    print(read_card(model).describe())
    time_pass(model, pairs)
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
