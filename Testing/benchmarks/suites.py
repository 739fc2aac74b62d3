"""The pairs of real scans that the benchmark registers, and other pairs to tune on."""

import os
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("DEEPREGISTER_DATA", Path(__file__).parents[3] / "shared" / "data"))
SUITES = ("brain", "lung", "breathing", "heart", "hippocampus")


@dataclass(frozen=True)
class Case:
    """Two images, and their truth: two label maps or two landmark tables."""

    name: str
    fixed: Path
    moving: Path
    fixed_truth: Path
    moving_truth: Path

    @property
    def has_landmarks(self):
        return self.fixed_truth.suffix == ".csv"


def cases(suite, tuning=False):
    """The suite's test pairs or, with `tuning`, pairs of the same data that are not among them."""
    if suite == "brain":
        tests = [(1000, 1001), (1002, 1006), (1007, 1008)]
        pairs = [(1009, 1010), (1011, 1003), (1004, 1009)] if tuning else tests
        return _cases("brain-oasis", "images/{}_SS.nii.gz", "labels/{}_glm.nii.gz", pairs)
    if suite == "lung":
        pairs = [] if tuning else [("fixed", "moving")]
        return _cases("lung-followup", "{}.mha", "{}_landmarks_lps.csv", pairs)
    if suite == "breathing":
        tests = [("10", "60"), ("10", "50"), ("10", "40")]
        others = [("00", "70"), ("20", "70"), ("00", "30"), ("80", "20"), ("70", "90")]
        pairs = others if tuning else tests
        return _cases("lung-popi", "phase{}_lowres.nii.gz", "phase{}_landmarks_lps.csv", pairs)
    if suite == "heart":
        numbers = range(2, 100, 5) if tuning else range(5, 100, 10)
        if tuning:
            return cropped_hearts(numbers)
        return _cases("heart-acdc", "{}.nii.gz", "{}_gt.nii.gz", _heart_pairs(numbers))
    names = sorted(path.name[:-7] for path in (DATA / "hippocampus" / "images").iterdir())
    names = names[60:180] if tuning else names[-40:]
    pairs = zip(names[::2], names[1::2], strict=True)
    return _cases("hippocampus", "images/{}.nii.gz", "labels/{}.nii.gz", pairs)


def cropped_hearts(numbers):
    found = _cases(
        "heart-acdc-cropped", "images/{}.nii.gz", "labels/{}.nii.gz", _heart_pairs(numbers)
    )
    return [case for case in found if case.fixed.exists()]


def _heart_pairs(numbers):
    return [(f"patient{number:03}_ED", f"patient{number:03}_ES") for number in numbers]


def _cases(folder, image_pattern, truth_pattern, pairs):
    patterns = (image_pattern, truth_pattern)
    return [
        Case(
            f"{fixed}-{moving}",
            *(DATA / folder / p.format(key) for p in patterns for key in (fixed, moving)),
        )
        for fixed, moving in pairs
    ]
