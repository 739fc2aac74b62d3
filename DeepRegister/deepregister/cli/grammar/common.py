"""Arguments that several commands share."""

import argparse
import os
from pathlib import Path
from typing import Any

from ...files import COORDINATES

Commands = argparse._SubParsersAction
SIDES = ("fixed", "moving")
EXIT_STATUSES = (
    "Exit status: 0 done; 1 a failure such as a full disk; 2 bad input, nothing written; "
    "3 the images did not match, outputs written for inspection."
)


def add_command(
    commands: Commands, name: str, text: str, module: str = ""
) -> argparse.ArgumentParser:
    """`module`, or else `name`, is the module of `cli` whose `run` does the work."""
    parser = commands.add_parser(name, help=text, description=text)
    parser.set_defaults(module=module or name)
    return parser


def add_scans(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "fixed", "The scan that stays: an image file, or a DICOM folder.", "FIXED")
    add_file(parser, "moving", "The scan that is moved onto it.", "MOVING")
    for side in SIDES:
        text = f"The frame of a 4D {side} scan, from 0."
        parser.add_argument(f"--{side}-frame", type=int, metavar="N", help=text)


def add_transform(parser: argparse.ArgumentParser) -> None:
    text = "From fixed to moving points: an ITK, ANTs or Slicer file, or a displacement field."
    add_file(parser, "transform", text, "TRANSFORM")
    text = "A transform that the points pass next, such as ANTs' affine after its warp."
    parser.add_argument(
        "--then", type=path, action="append", default=[], metavar="TRANSFORM", help=text
    )


def add_truth(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("evaluation (never steers the registration)")
    for kind, formats in (
        ("landmarks", "a table, .mrk.json, .fcsv or elastix points"),
        ("labels", "a label map or .seg.nrrd"),
    ):
        for side in SIDES:
            add_file(group, f"--{side}-{kind}", f"On the {side} scan: {formats}.")
    add_coordinates(group)


def add_coordinates(parser: argparse._ActionsContainer) -> None:
    text = "For tables that do not say: LPS or RAS mm, or voxel indices from 0 or 1. Default: lps."
    parser.add_argument("--coordinates", type=str.lower, choices=COORDINATES, help=text)


def add_output(parser: argparse.ArgumentParser, metavar: str, text: str, **details: Any) -> None:
    parser.add_argument("-o", "--output", type=path, metavar=metavar, help=text, **details)
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier output.")


def add_file(
    parser: argparse._ActionsContainer, name: str, text: str, metavar: str = "FILE"
) -> None:
    parser.add_argument(name, type=path, metavar=metavar, help=text)


def path(text: str) -> Path:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises for ~scan.nii)
