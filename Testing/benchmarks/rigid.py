"""Rigid alignment from any pose: successes, verdicts, speed against greedy, and the reference."""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from rigid_cases import SCENARIOS, SUCCESS_MM, t1_pd
from rigid_journal import Journal
from suites import DATA, SUITES, cases

from deepregister import pipeline
from deepregister.files.images import image_to_sitk, read_image, write_image
from deepregister.geometry.grid import affine_matrix
from deepregister.settings import RegistrationSettings

SEED = 2
GREEDY_SEARCH = "-search 1000 any 20 -n 100x50x0 -ia-image-centers"
HEADS = [
    "head-t1-pd/chris_t1.nii.gz",
    "brain-oasis/images/1002_SS.nii.gz",
    "awkward/oblique-epi.nii.gz",
]
CHESTS = ["lung-popi/phase20_lowres.nii.gz", "lung-followup/moving.mha"]
HEARTS = [f"heart-acdc/patient{number:03}_ED.nii.gz" for number in range(35, 100, 10)]


def register(fixed, moving, until="rigid"):
    """The outcome with default settings, and the seconds from images in memory to it."""
    began = time.perf_counter()
    outcome = pipeline.run(fixed, moving, RegistrationSettings(until=until))
    return outcome, time.perf_counter() - began


def posed(scenario, index):
    return SCENARIOS[scenario](
        np.random.default_rng([SEED, list(SCENARIOS).index(scenario), index])
    )


def poses(arguments):
    """How many random poses are recovered."""

    def attempt(scenario, index):
        pair = posed(scenario, index)
        outcome, _ = register(pair.fixed, pair.moving)
        return pair.error_mm(outcome.transform.matrix), outcome.verdict.succeeded

    journal = Journal(arguments.results / "poses.jsonl", arguments.seconds)
    print("| scenario | recovered | median error, mm | largest, mm | wrong verdicts |")
    for scenario in SCENARIOS:
        found = [journal.get(attempt, scenario, index) for index in range(arguments.count or 100)]
        errors_mm, passed = np.array(found).T
        good = errors_mm < SUCCESS_MM
        print(
            f"| {scenario} | {good.sum()} of {len(good)} | {np.median(errors_mm):.2f} "
            f"| {errors_mm.max():.2f} | {(good != passed).sum()} |"
        )


def verdicts(arguments):
    """Verdicts after the affine stage: on the suites, and on scans of different anatomy."""

    def attempt(fixed, moving):
        verdict = register(read_image(fixed), read_image(moving), "affine")[0].verdict
        return verdict.succeeded, verdict.score

    groups = {suite: [(case.fixed, case.moving) for case in cases(suite)] for suite in SUITES}
    for name, others in (("head against heart", HEARTS), ("head against chest", CHESTS)):
        groups[name] = [(DATA / a, DATA / b) for a, b in itertools.product(HEADS, others)]
    journal = Journal(arguments.results / "verdicts.jsonl", arguments.seconds)
    print("| pairs | called a match | scores |")
    for name, pairs in groups.items():
        passed, scores = np.array([journal.get(attempt, *map(str, pair)) for pair in pairs]).T
        print(f"| {name} | {passed.sum():.0f} of {len(pairs)} | {scores.min():.2f}", end="")
        print(f" to {scores.max():.2f} |")


def run_greedy(pair, options, python):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("fixed.nii", "moving.nii")]
        write_image(pair.fixed, paths[0])
        write_image(pair.moving, paths[1])
        script, threads = Path(__file__).with_name("rigid_greedy.py"), torch.get_num_threads()
        command = [python, script, *paths, str(threads), *options.split()]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    matrix, seconds = json.loads(output.splitlines()[-1])
    return np.array(matrix), seconds


def speed(arguments):
    """Seconds in a warm process: against greedy's search, for 2D pairs, and on the suites."""
    register(t1_pd().fixed, t1_pd().moving, "affine")
    rows = []
    for index in range(arguments.count or 8):
        pair = posed("t1-pd", index)
        outcome, seconds = register(pair.fixed, pair.moving)
        matrix, peer_seconds = run_greedy(pair, GREEDY_SEARCH, arguments.peer_python)
        errors_mm = pair.error_mm(outcome.transform.matrix), pair.error_mm(matrix)
        rows.append([(seconds, peer_seconds), np.less(errors_mm, SUCCESS_MM)])
    for name, (seconds, good) in zip(("ours", "greedy"), np.transpose(rows), strict=True):
        print(f"T1/PD, {name}: {seconds.mean():.3f} s, {good.sum():.0f} of {len(good)} recovered")
    for scenario in ("slices", "cut-before-posing"):
        pairs = (posed(scenario, index) for index in range(10))
        seconds = [register(pair.fixed, pair.moving)[1] for pair in pairs]
        print(f"{scenario}: {np.mean(seconds):.3f} s, at most {max(seconds):.3f} s")
    for suite in SUITES:
        images = ((read_image(case.fixed), read_image(case.moving)) for case in cases(suite))
        seconds = [register(*pair, "affine")[1] for pair in images]
        print(f"{suite}, until affine: {np.mean(seconds):.3f} s")


def reference(arguments):
    """Derive the T1/PD reference pose with SimpleITK, and compare greedy's with it."""
    pair = t1_pd()
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(64)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.1, 0.03, 0.02], seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(1, 0.002, 100, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    found = sitk.Euler3DTransform()
    method.SetInitialTransform(found)
    images = (image_to_sitk(image) for image in (pair.fixed, pair.moving))
    method.Execute(*(sitk.Cast(image, sitk.sitkFloat32) for image in images))
    matrix = affine_matrix(np.reshape(found.GetMatrix(), (3, 3)), found.GetTranslation())
    print(np.round(matrix, 6), f"{pair.error_mm(matrix):.2f} mm from the stored pose", sep="\n")
    peer, _ = run_greedy(pair, "-n 100x50x10 -ia-identity", arguments.peer_python)
    print(f"{replace(pair, truth=matrix).error_mm(peer):.2f} mm from greedy's")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (poses, verdicts, speed, reference)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--count", type=int, help="poses for each scenario")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with picsl-greedy")
    Journal.add_options(parser)
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
