"""`deepregister demo`: writes the generated scans, then runs `register` on them."""

from argparse import Namespace
from pathlib import Path

from ..demo import LABEL_COLORS, LABEL_NAMES, breathing_chest
from ..files import results
from ..files.atomic import atomic_folder, check_output
from ..files.images import write_image
from ..files.labels import LabelMap, Segment, write_labels
from ..files.landmarks import Landmarks, write_landmarks
from . import register
from .grammar import build_parser
from .grammar.common import SIDES

SCAN, LABELS, LANDMARKS = "{}.nii.gz", "{}_labels.seg.nrrd", "{}_landmarks.csv"


def run(options: Namespace) -> int:
    folder = options.output
    results.check_folder(folder, overwrite=options.overwrite)
    for name in (SCAN, LABELS, LANDMARKS):
        for side in SIDES:
            check_output(folder / name.format(side), overwrite=options.overwrite)
    with atomic_folder(folder) as staging:
        write_chest(staging)
    arguments = ["register", f"--output={folder}", *["--overwrite"] * options.overwrite]
    for side in SIDES:
        arguments.append(str(folder.absolute() / SCAN.format(side)))
    for side in SIDES:
        arguments.append(f"--{side}-labels={folder / LABELS.format(side)}")
        arguments.append(f"--{side}-landmarks={folder / LANDMARKS.format(side)}")
    return register.run(build_parser().parse_args(arguments))


def write_chest(folder: Path, spacing_mm: float = 2.5) -> None:
    chest = breathing_chest(spacing_mm)
    segments = tuple(
        Segment(value, 0, name, LABEL_COLORS[value]) for value, name in LABEL_NAMES.items()
    )
    for side, scan, labels, points_mm in (
        ("fixed", chest.fixed, chest.fixed_labels, chest.fixed_landmarks_mm),
        ("moving", chest.moving, chest.moving_labels, chest.moving_landmarks_mm),
    ):
        write_image(scan, folder / SCAN.format(side))
        write_labels(LabelMap((labels,), segments), folder / LABELS.format(side))
        write_landmarks(Landmarks(points_mm, chest.landmark_names), folder / LANDMARKS.format(side))
