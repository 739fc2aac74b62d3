"""The two plots of docs/rigid.md."""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rigid_cases import SUCCESS_MM, ct_mr_like, slices
from rigid_journal import Journal

from deepregister.preparation import normalized, prepare
from deepregister.rigid.fcm import fcm_start, first_centers, fuzzy_c_means, object_points
from deepregister.rigid.foreground import find_foreground
from deepregister.rigid.poses import poses_through
from deepregister.rigid.stages import refine_rigid
from deepregister.rigid.start import find_start, given_start

IMAGES = Path(__file__).parents[2] / "docs" / "images"
LIMITS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 45, 70, 100, 150, 300)
ANGLES_DEG = (0, 15, 30, 45, 60, 90, 120, 150, 180)
POSES_PER_ANGLE = 10
METHODS = {"icp": "ICP", "mutual_information": "Mutual information"}
STARTS = {  # in the order of `attempt`
    "Without FCM: centroids only": "tab:gray",
    "Plain FCM": "tab:orange",
    "FCM with the search (default)": "tab:blue",
}


def tilt_deg(centers):
    x, y, _ = centers[1] - centers[0]
    return np.degrees(np.arctan2(y, x))


def convergence():
    """The paper's plot: tilt and time against the iteration limit."""
    image = slices().posed(np.random.default_rng(0), angle_deg=30).moving
    points = object_points(find_foreground(normalized(image)))
    rng = np.random.default_rng(0)
    # The textbook's random start: centres that follow from random memberships.
    memberships = rng.dirichlet((1, 1), (100, len(points))).swapaxes(1, 2) ** 2
    at_random = memberships @ points / memberships.sum(axis=2, keepdims=True)
    ours = first_centers(points)
    settled, iterations = fuzzy_c_means(points, ours)
    found = [fuzzy_c_means(points, centers, LIMITS[-1]) for centers in at_random]
    counts = [count for _, count in found]
    flips = sum(abs(tilt_deg(centers) - tilt_deg(settled)) > 90 for centers, _ in found)
    print(f"Ours: {iterations} iterations. Random: {min(counts)} to {max(counts)},", end=" ")
    print(f"median {np.median(counts):.0f}; {flips} of {len(found)} flipped.")

    figure = Figure(figsize=(9, 3.3), layout="constrained")
    tilts, times = figure.subplots(1, 2, sharex=True)
    curves = [(centers, "tab:gray", 1) for centers in at_random[:10]] + [(ours, "tab:blue", 2.5)]
    for centers, color, width in curves:
        runs = [partial(fuzzy_c_means, points, centers, limit) for limit in LIMITS]
        tilts.plot(LIMITS, [tilt_deg(run()[0]) for run in runs], color=color, linewidth=width)
        milliseconds = [1000 * min(timeit.repeat(run, number=1, repeat=9)) for run in runs]
        times.plot(LIMITS, milliseconds, color=color, linewidth=width)
    tilts.set(xscale="log", xlabel="Iteration limit", ylabel="Tilt (degrees)")
    times.set(xlabel="Iteration limit", ylabel="Time (ms)", ylim=(0, None))
    labels = ["Random first centres (10 runs)", "Our first centres"]
    figure.legend(times.lines[-2:], labels, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(IMAGES / "fcm-convergence.png", dpi=90)


def attempt(angle_deg, index):
    """The errors of each method from each start."""
    known = ct_mr_like().posed(np.random.default_rng([angle_deg, index]), angle_deg)
    pair = prepare(known.fixed, known.moving)
    fcm = fcm_start(pair)
    shift = poses_through(np.eye(3), fcm.fixed.centroid_mm, fcm.moving.centroid_mm[None])[0]
    starts = given_start(shift), given_start(fcm.matrix), find_start(pair)
    return [[known.error_mm(refine_rigid(pair, s, method)) for s in starts] for method in METHODS]


def capture_range(journal):
    """Success against the starting angle."""
    errors_mm = [[journal.get(attempt, a, i) for i in range(POSES_PER_ANGLE)] for a in ANGLES_DEG]
    success = 100 * np.less(errors_mm, SUCCESS_MM).mean(axis=1)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, name, curves in zip(panels, METHODS.values(), success.swapaxes(0, 1), strict=True):
        for (label, color), curve in zip(STARTS.items(), curves.T, strict=True):
            panel.plot(ANGLES_DEG, curve, "o-", color=color, label=label, markersize=4)
            print(f"{name}, {label}: {curve.round()}")
        panel.set(title=name, xlabel="Starting angle (degrees)", xticks=range(0, 181, 30))
    panels[0].set(ylabel="Poses recovered (%)", ylim=(-5, 105))
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(IMAGES / "rigid-capture-range.png", dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    Journal.add_options(parser)
    arguments = parser.parse_args()
    capture_range(Journal(arguments.results / "angles.jsonl", arguments.seconds))
    convergence()
