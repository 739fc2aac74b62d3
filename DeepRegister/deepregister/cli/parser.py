"""The command line's grammar. Imports nothing heavy, so `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..errors import InputError
from ..files import COORDINATES
from ..settings import RegistrationSettings
from ..training.settings import TrainingSettings
from .options import add_settings

SIDES = ("fixed", "moving")
EXIT_STATUSES = (
    "Exit status: 0 done; 1 a failure such as a full disk; 2 bad input, nothing written; "
    "3 the images did not match, outputs written for inspection."
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(allow_abbrev=False, **arguments)  # or a new option would break scripts

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="deepregister", description="Medical image registration.", epilog=EXIT_STATUSES
    )
    parser.add_argument("--version", action="version", version=f"deepregister {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text, add_arguments in (
        ("demo", "Register a generated breathing chest, and write its report.", _demo),
        ("register", "Align a moving scan with a fixed one.", _register),
        ("apply", "Carry an image, labels or landmarks from moving space to fixed space.", _apply),
        ("evaluate", "Measure and show a transform from any tool.", _evaluate),
        (
            "export",
            "Write a transform, or its inverse, as a displacement field or ITK file.",
            _export,
        ),
        ("train", "Train a network on your own scans.", _train),
    ):
        add_arguments(commands.add_parser(name, help=text, description=text))
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    text = "Where the scans and the results go. Default: %(default)s."
    _add_output(parser, "DIR", text, default=Path("deepregister-demo"))


def _register(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXIT_STATUSES
    _add_scans(parser)
    text = "Gets transform.h5, warped.nii.gz, result.json and report.html."
    _add_output(parser, "DIR", text, required=True)
    _add_file(parser, "--initial", "Start from this transform, without a search.", "TRANSFORM")
    for side in SIDES:
        _add_file(parser, f"--{side}-mask", f"Match only this part of the {side} scan.")
    _add_file(parser, "--preset", "Settings from a preset or a result.json; options override them.")
    _add_truth(parser)
    add_settings(parser, RegistrationSettings)


def _apply(parser: argparse.ArgumentParser) -> None:
    _add_transform(parser)
    _add_file(parser, "input", "An image, a label map, a .seg.nrrd or a landmark file.", "INPUT")
    text = (
        "The output's grid: the fixed scan, or with --inverse the moving one. Landmarks need none."
    )
    _add_file(parser, "--reference", text, "IMAGE")
    _add_output(parser, "FILE", "Its ending sets the format.", required=True)
    parser.add_argument(
        "--inverse", action="store_true", help="Go from fixed space to moving space."
    )
    images = parser.add_argument_group("images")
    images.add_argument(
        "--interpolation",
        choices=("auto", "linear", "nearest"),
        default="auto",
        help="Default: auto, which is nearest for label maps and linear for scans.",
    )
    text = "The value outside the input. Default: its background, which is air for a CT."
    images.add_argument("--fill", type=float, metavar="VALUE", help=text)
    images.add_argument("--frame", type=int, metavar="N", help="The frame of a 4D input, from 0.")
    landmarks = parser.add_argument_group("landmarks")
    _add_coordinates(landmarks)
    _add_file(
        landmarks, "--placed-on", "Their scan: needed for voxel indices, else a check.", "IMAGE"
    )


def _evaluate(parser: argparse.ArgumentParser) -> None:
    _add_transform(parser)
    _add_scans(parser)
    _add_output(
        parser, "DIR", "Gets result.json and report.html. Without it, only a summary is printed."
    )
    _add_truth(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    _add_transform(parser)
    text = "The field's grid: the fixed scan, or with --inverse the moving one."
    parser.add_argument("--reference", type=_path, metavar="IMAGE", required=True, help=text)
    text = "A displacement field (.nii.gz, .nrrd, .mha) or an ITK transform (.h5; if linear, .tfm)."
    _add_output(parser, "FILE", text, required=True)
    parser.add_argument("--inverse", action="store_true", help="Map moving points to fixed points.")


def _train(parser: argparse.ArgumentParser) -> None:
    tasks = parser.add_subparsers(dest="task", required=True, metavar="TASK")
    text = "Train a registration network. Ctrl-C stops it and keeps what it has learnt."
    parser = tasks.add_parser("registration", help=text, description=text)
    _add_file(parser, "data", "A folder with images/, or a table of pairs.", "DATA")
    _add_output(parser, "MODEL", "The model's file, such as model.safetensors.", required=True)
    parser.add_argument("--resume", action="store_true", help="Go on from the model's checkpoint.")
    add_settings(parser, TrainingSettings)


def _add_scans(parser: argparse.ArgumentParser) -> None:
    _add_file(parser, "fixed", "The scan that stays: an image file, or a DICOM folder.", "FIXED")
    _add_file(parser, "moving", "The scan that is moved onto it.", "MOVING")
    for side in SIDES:
        text = f"The frame of a 4D {side} scan, from 0."
        parser.add_argument(f"--{side}-frame", type=int, metavar="N", help=text)


def _add_transform(parser: argparse.ArgumentParser) -> None:
    text = "From fixed to moving points: an ITK, ANTs or Slicer file, or a displacement field."
    _add_file(parser, "transform", text, "TRANSFORM")
    text = "A transform that the points pass next, such as ANTs' affine after its warp."
    parser.add_argument(
        "--then", type=_path, action="append", default=[], metavar="TRANSFORM", help=text
    )


def _add_truth(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("evaluation (never steers the registration)")
    for kind, formats in (
        ("landmarks", "a table, .mrk.json, .fcsv or elastix points"),
        ("labels", "a label map or .seg.nrrd"),
    ):
        for side in SIDES:
            _add_file(group, f"--{side}-{kind}", f"On the {side} scan: {formats}.")
    _add_coordinates(group)


def _add_coordinates(parser: argparse._ActionsContainer) -> None:
    text = "For tables that do not say: LPS or RAS mm, or voxel indices from 0 or 1. Default: lps."
    parser.add_argument("--coordinates", type=str.lower, choices=COORDINATES, help=text)


def _add_output(parser: argparse.ArgumentParser, metavar: str, text: str, **details: Any) -> None:
    parser.add_argument("-o", "--output", type=_path, metavar=metavar, help=text, **details)
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier output.")


def _add_file(
    parser: argparse._ActionsContainer, name: str, text: str, metavar: str = "FILE"
) -> None:
    parser.add_argument(name, type=_path, metavar=metavar, help=text)


def _path(text: str) -> Path:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()
