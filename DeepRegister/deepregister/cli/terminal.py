"""What the terminal shows: progress on standard error, the summary on standard output."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from ..progress import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only on a terminal, and gone afterwards."""
    layout = "{percentage:3.0f}% |{bar:24}| {elapsed}  {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:

        def show(stage: str, fraction: float) -> None:
            bar.n = min(fraction, 1.0)
            bar.set_description_str(stage)

        yield show


@contextmanager
def libraries_muted() -> Iterator[None]:
    """On a bad file, ITK's C libraries print pages, where our one line names the cause."""
    sys.stderr.flush()
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, asks the job to save and stop. A second one ends it."""
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    earlier = {
        number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def print_summary(summary: dict[str, Any]) -> None:
    """`summary` is the content of `result.json`."""
    if summary["succeeded"] is not None:
        say("Registered" if summary["succeeded"] else "FAILED", summary["message"])
    for note in summary["notes"]:
        say("Note", note)
    if landmarks := summary["landmarks"]:
        before, after = landmarks["before"], landmarks["after"]
        unplaced = f"; {landmarks['unplaced']} unplaced, left out" * bool(landmarks["unplaced"])
        say(
            "Landmarks",
            f"mean {_change(before, after, 'mean_mm')} mm, max "
            f"{_change(before, after, 'max_mm')} mm "
            f"({len(landmarks['points'])} paired by {landmarks['paired_by']}{unplaced})",
        )
        say(
            "",
            "after: mean |dx| {:.2f}, |dy| {:.2f}, |dz| {:.2f} mm".format(
                *after["mean_dx_dy_dz_mm"]
            ),
        )
    if labels := summary["labels"]:
        before, after = labels["before"], labels["after"]
        unpaired = f"; {len(labels['unpaired'])} on one side only" * bool(labels["unpaired"])
        say(
            "Labels",
            f"Dice {_change(before, after, 'dice', 3)} (mean of {len(labels['labels'])}{unpaired})",
        )
        say(
            "",
            f"surface distance: mean {_change(before, after, 'mean_surface_mm')} mm, "
            f"95 % Hausdorff {_change(before, after, 'hausdorff95_mm')} mm",
        )
    jacobian = summary["jacobian"]
    folds = "no folded voxel"
    if count := jacobian["folded_voxels"]:
        folds = f"{count:,} voxels folded ({100 * jacobian['folded_share']:.3g} %)"
    say("Jacobian", f"{jacobian['min']:.2f} to {jacobian['max']:.2f}, {folds}")
    if stages := summary["stages"]:
        each = ", ".join(f"{stage['name']} {stage['seconds']:.2f}" for stage in stages)
        say("Time", f"{summary['seconds']:.2f} s on {summary['device']} ({each})")


def say(title: str, text: object) -> None:
    print(f"{title:<11}{text}")


def _change(before: dict[str, Any], after: dict[str, Any], key: str, digits: int = 2) -> str:
    return " -> ".join(
        "n/a" if side[key] is None else f"{side[key]:.{digits}f}" for side in (before, after)
    )
