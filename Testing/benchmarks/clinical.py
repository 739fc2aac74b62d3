"""4D, the consistency map and corrections: python Testing/benchmarks/clinical.py PART..."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import known_warps
import numpy as np
from scipy import ndimage, stats
from scipy.spatial import KDTree
from suites import DATA, Case, cases

import deepregister
from deepregister.files.images import read_image
from deepregister.geometry.box import Box
from deepregister.geometry.image import Image
from deepregister.refinement.rigidity import bending_mm
from deepregister.report.planes import values_at
from deepregister.settings import STIFFNESSES

POPI_SCANS, POPI_POINTS = (
    [DATA / "lung-popi" / f"phase{phase}0_{ending}" for phase in range(10)]
    for ending in ("lowres.nii.gz", "landmarks_lps.csv")
)
PHASE_10 = 1
WRONG_MM = 2.0


def points(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def errors_mm(transform, fixed_mm, moving_mm):
    return np.linalg.norm(transform.map_points(fixed_mm) - moving_mm, axis=1)


def popi_cases():
    return [
        Case(scan.name, POPI_SCANS[PHASE_10], scan, POPI_POINTS[PHASE_10], truth)
        for scan, truth in zip(POPI_SCANS, POPI_POINTS, strict=True)
        if scan != POPI_SCANS[PHASE_10]
    ]


def sequence(_):
    def together():
        transforms = deepregister.register_sequence(POPI_SCANS, PHASE_10).transforms
        return transforms[:PHASE_10] + transforms[PHASE_10 + 1 :]

    def alone():
        return [deepregister.register(case.fixed, case.moving).transform for case in popi_cases()]

    deepregister.register(*POPI_SCANS[:2])  # warms the process
    for method in (together, alone):
        began = time.perf_counter()
        transforms = method()
        seconds = time.perf_counter() - began
        errors = [
            errors_mm(transform, points(case.fixed_truth), points(case.moving_truth))
            for transform, case in zip(transforms, popi_cases(), strict=True)
        ]
        print(f"{method.__name__}: {seconds:.2f} s, mean error {np.mean(errors):.3f} mm")
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "deepregister", "sequence", *POPI_SCANS, "--reference", str(PHASE_10)]
        began = time.perf_counter()
        subprocess.run([sys.executable, *command, "-o", folder], check=True, capture_output=True)
        print(f"the whole command: {time.perf_counter() - began:.2f} s")


def surfaces_mm(path):
    labels = read_image(path)
    found = {}
    for value in np.unique(labels.voxels)[1:]:
        inside = labels.voxels == value
        in_plane = ndimage.generate_binary_structure(3, 1) & [[[False]], [[True]], [[False]]]
        rim = inside & ~ndimage.binary_erosion(inside, in_plane)
        found[value] = labels.grid.to_world(np.argwhere(rim))
    return found


def true_errors(case, transform):
    """Fixed points, and their errors. On outlines, only the distance to the other one is known."""
    if case.has_landmarks:
        fixed_mm = points(case.fixed_truth)
        return fixed_mm, errors_mm(transform, fixed_mm, points(case.moving_truth))
    fixed, moving = surfaces_mm(case.fixed_truth), surfaces_mm(case.moving_truth)
    shared = sorted(fixed.keys() & moving.keys())
    errors = [KDTree(moving[key]).query(transform.map_points(fixed[key]))[0] for key in shared]
    return np.concatenate([fixed[key] for key in shared]), np.concatenate(errors)


def area_under_curve(scores, wrong):
    """The chance that a wrong point scores higher than a right one."""
    return (
        stats.mannwhitneyu(scores[wrong], scores[~wrong]).statistic / wrong.sum() / (~wrong).sum()
    )


def consistency(tuning):
    print("| Pairs | Points | Wrong | Spearman | AUC | AUC of the shift | Lowest fifth | Highest |")
    with tempfile.TemporaryDirectory() as folder:
        groups = {
            "breathing": cases("breathing", True) if tuning else popi_cases(),
            "lung": cases("lung", tuning),
            "multimodal": [known_warps.multimodal(Path(folder), seed=int(tuning))],
            "heart": cases("heart", tuning),
            "hippocampus": cases("hippocampus", tuning)[:20],
        }
        for name, group in groups.items():
            if not group:
                continue
            rows = np.concatenate(list(map(predictions, group)), axis=1)
            mapped, shifts, errors = rows[:, rows[0] > 0]
            wrong, fifths = errors > WRONG_MM, np.array_split(np.argsort(mapped), 5)
            ends = (f"{errors[at].mean():.2f} mm, {wrong[at].mean():.0%}" for at in fifths[::4])
            print(
                f"| {name} | {len(errors):,} of {rows.shape[1]:,} | {wrong.mean():.0%} "
                f"| {stats.spearmanr(mapped, errors).statistic:.2f} "
                f"| {area_under_curve(mapped, wrong):.2f} | {area_under_curve(shifts, wrong):.2f} "
                f"| {' | '.join(ends)} |"
            )


def predictions(case):
    """At each point of the truth: the map, the deformation's length as a rival, and the error."""
    result = deepregister.register(case.fixed, case.moving)
    fixed_mm, errors = true_errors(case, result.transform)
    shifts = np.linalg.norm(result.transform.field.map_points(fixed_mm) - fixed_mm, axis=1)
    return values_at(result.consistency().map, fixed_mm, nearest=True), shifts, errors


def corrections(_):
    for case in (cases("breathing")[0], cases("lung")[0]):
        scans = read_image(case.fixed), read_image(case.moving)
        truth = points(case.fixed_truth), points(case.moving_truth)
        first = deepregister.register(*scans)
        print(case.fixed.parent.name)
        for part in (guides, boxes, rigid_ball):
            part(scans, first, *truth)


def guides(scans, first, fixed_mm, moving_mm):
    """The worst landmarks become guides; and then one guide that the images contradict."""
    before = errors_mm(first.transform, fixed_mm, moving_mm)
    order = np.argsort(-before)
    for count, offset_mm in ((1, 0), (5, 0), (20, 0), (1, 20)):
        chosen, others = order[:count], order[count:]
        result = deepregister.register(
            *scans,
            previous=first.transform,
            fixed_guides=fixed_mm[chosen],
            moving_guides=moving_mm[chosen] + [0, 0, offset_mm],
        )
        after = errors_mm(result.transform, fixed_mm, moving_mm)
        print(
            f"  {count} guides, {offset_mm} mm off: missed by "
            f"{result.outcome.guides.largest_miss_mm:.2f} mm, least Jacobian "
            f"{result.jacobian.voxels.min():.2f}, the other landmarks "
            f"{before[others].mean():.2f} -> {after[others].mean():.2f} mm"
        )


def boxes(scans, first, fixed_mm, moving_mm):
    """A 60 mm box around every fourth landmark, which is then measured."""
    fixed_mm, moving_mm = fixed_mm[::4], moving_mm[::4]
    whole = deepregister.register(*scans, until="rigid").transform
    local = []
    for center_mm, target_mm in zip(fixed_mm, moving_mm, strict=True):
        box = Box(center_mm, np.full(3, 60))
        found = deepregister.register(*scans, until="rigid", previous=whole, box=box).transform
        local.append(errors_mm(found, [center_mm], target_mm))
    before = errors_mm(whole, fixed_mm, moving_mm)
    print(f"  rigid: {before.mean():.2f} mm for the whole, {np.mean(local):.2f} mm in the boxes")


def rigid_ball(scans, first, fixed_mm, moving_mm):
    """A ball of 40 mm at the lowest landmark, where the lung deforms most."""
    grid = scans[0].grid
    distances_mm = np.linalg.norm(grid.points_mm() - fixed_mm[fixed_mm[:, 2].argmin()], axis=-1)
    ball = Image((distances_mm < 20).astype(np.uint8), grid)
    held = deepregister.register(*scans, previous=first.transform, rigid_structures=ball)
    for title, result in (("free", first), ("rigid", held)):
        (region,) = result.evaluate(fixed_labels=ball).structures
        print(
            f"  {title} ball: bent by {bending_mm(ball, result.transform):.2f} mm, Jacobian "
            f"{region.jacobian_min:.2f} to {region.jacobian_max:.2f}"
        )


def stiffness(tuning):
    for suite in ("breathing", "heart"):
        for name in STIFFNESSES:
            rows = []
            for case in cases(suite, tuning):
                result = deepregister.register(case.fixed, case.moving, stiffness=name)
                kind = "landmarks" if case.has_landmarks else "labels"
                truth = {f"fixed_{kind}": case.fixed_truth, f"moving_{kind}": case.moving_truth}
                after = getattr(result.evaluate(**truth), kind).after
                score = after.mean_mm if case.has_landmarks else after.dice
                rows.append((score, np.log(result.jacobian.voxels).std()))
            score, spread = np.mean(rows, axis=0)
            print(f"{suite}, {name}: {score:.3f}, standard deviation of log Jacobian {spread:.3f}")


def main():
    parts = {part.__name__: part for part in (sequence, consistency, corrections, stiffness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--tuning", action="store_true", help="use the pairs for tuning")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.tuning)


if __name__ == "__main__":
    main()
