"""Train on a few labelled scans, and score segmentation and registration on unseen ones.

    python Testing/benchmarks/segmentation.py MODEL --labelled N [--heart] [--tuning] [OPTIONS]

MODEL is trained unless it exists. The first 180 hippocampus crops train, the first N with labels,
and the last 40 test; with --tuning the first 140 train and the next 40 are scored. With --heart,
the first 79 patients train, the first N with labels, and the last 20 test.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scoring import folded_voxels, score
from suites import DATA, Case

import deepregister
from deepregister.atlas import trainer
from deepregister.atlas.api import fuse_labels
from deepregister.atlas.settings import AtlasSettings
from deepregister.cli.options import add_settings, given_settings
from deepregister.files.labels import Segment, read_labels
from deepregister.networks.card import read_card

HIPPOCAMPUS = (
    Segment(1, 0, "Anterior hippocampus", (0.95, 0.6, 0.2)),
    Segment(2, 0, "Posterior hippocampus", (0.25, 0.6, 0.9)),
)
FUSED_ATLASES = 10


def labels_of(scan):
    return scan.parents[1] / "labels" / scan.name


def split(arguments):
    """The training examples, and the scans to score."""
    if arguments.heart:
        scans = sorted((DATA / "heart-acdc-cropped" / "images").iterdir())
        examples = [(scan, labels_of(scan)) for scan in scans[: 2 * arguments.labelled]]
        count = 158
    else:
        scans = sorted((DATA / "hippocampus" / "images").iterdir())
        examples = [
            (scan, replace(read_labels(labels_of(scan)), segments=HIPPOCAMPUS))
            for scan in scans[: arguments.labelled]
        ]
        count = 140 if arguments.tuning else 180
    return examples + [(scan, None) for scan in scans[len(examples) : count]], scans[count:][:40]


def timed(function, items):
    """The results, and the mean processor seconds of a warm call."""
    function(items[0])
    began = time.process_time()
    results = list(map(function, items))
    return results, (time.process_time() - began) / len(items)


def report_segmentation(name, segment, scans):
    results, seconds = timed(segment, scans)
    dice = []
    for scan, result in zip(scans, results, strict=True):
        truth = sitk.GetArrayFromImage(sitk.ReadImage(labels_of(scan)))
        found = sitk.GetArrayFromImage(result.to_sitk())
        masks = [(truth == value, found == value) for value in np.unique(truth)[1:]]
        dice.append(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks]))
    correlation = np.corrcoef(dice, [result.certainty for result in results])[0, 1]
    print(
        f"{name:<28} Dice {np.mean(dice):.4f}, worst {min(dice):.3f}, {seconds:.3f} s a scan; "
        f"certainty correlates by {correlation:.2f}"
    )


def report_registration(name, scans, **options):
    pairs = [
        Case("", fixed, moving, labels_of(fixed), labels_of(moving))
        for fixed, moving in zip(scans[::2], scans[1::2], strict=True)
    ]
    transforms, seconds = timed(
        lambda pair: deepregister.register(pair.fixed, pair.moving, **options).transform.to_sitk(),
        pairs,
    )
    dice, folded = (list(map(f, pairs, transforms)) for f in (score, folded_voxels))
    print(
        f"{name:<28} Dice {np.mean(dice):.4f}, worst {min(dice):.3f}, {seconds:.3f} s a pair; "
        f"{sum(folded)} folded voxels"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--labelled", type=int, required=True)
    parser.add_argument("--heart", action="store_true")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--baselines", action="store_true", help="Also score using no model.")
    parser.add_argument(
        "--processor-time", action="store_true", help="Count minutes so, on a busy machine."
    )
    add_settings(parser, AtlasSettings)
    arguments = parser.parse_args()
    model, (examples, scans) = arguments.model, split(arguments)
    if not Path(model).exists():
        if arguments.processor_time:
            trainer.clock = time.process_time
        settings = AtlasSettings(**given_settings(arguments, AtlasSettings))
        began = time.process_time()
        deepregister.train_atlas(examples, model, settings)
        print(f"{(time.process_time() - began) / 60:.1f} minutes of processor time, with reading")
    print(read_card(model).describe())
    report_segmentation("segmentation", lambda scan: deepregister.segment(scan, model), scans)
    report_registration("registration", scans, model=model)
    report_registration("registration, unrefined", scans, model=model, refine=False)
    if arguments.baselines:
        atlases = examples[:FUSED_ATLASES]
        report_segmentation("label fusion", lambda scan: fuse_labels(scan, atlases), scans)
        report_registration("registration, no model", scans)


if __name__ == "__main__":
    main()
