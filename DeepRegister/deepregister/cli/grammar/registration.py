"""Commands that register a pair or a sequence, or measure a registration."""

import argparse
from pathlib import Path

from ...settings import RegistrationSettings, Review
from ..options import add_settings
from .common import (
    EXIT_STATUSES,
    SIDES,
    Commands,
    add_command,
    add_coordinates,
    add_file,
    add_output,
    add_scans,
    add_transform,
    add_truth,
    path,
)


def add_commands(commands: Commands) -> None:
    text = "Register a generated breathing chest, and write its report."
    _demo(add_command(commands, "demo", text))
    _register(add_command(commands, "register", "Align a moving scan with a fixed one."))
    text = "Follow contours through a 4D scan: register every frame to one of them."
    _sequence(add_command(commands, "sequence", text))
    _evaluate(add_command(commands, "evaluate", "Measure and show a transform from any tool."))


def _demo(parser: argparse.ArgumentParser) -> None:
    text = "Where the scans and the results go. Default: %(default)s."
    add_output(parser, "DIR", text, default=Path("deepregister-demo"))


def _register(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXIT_STATUSES
    add_scans(parser)
    text = "Gets transform.h5, warped.nii.gz, result.json and report.html."
    add_output(parser, "DIR", text, required=True)
    add_file(parser, "--initial", "Start from this transform, without a search.", "TRANSFORM")
    for side in SIDES:
        add_file(parser, f"--{side}-mask", f"Match only this part of the {side} scan.")
    text = "A volume, segmentation, point list or model that follows the moving scan. Repeatable."
    parser.add_argument(
        "--also-move", type=path, action="append", default=[], metavar="FILE", help=text
    )
    _add_corrections(parser.add_argument_group("corrections"))
    _add_checks(parser)
    _add_registration_settings(parser)


def _add_corrections(group: argparse._ArgumentGroup) -> None:
    text = "Go on from this result: an earlier output folder, or a transform."
    add_file(group, "--previous", text, "RESULT")
    text = "Match only this part of the fixed scan: a Markups ROI, or two opposite corners."
    add_file(group, "--box", text)
    add_file(group, "--rigid-structures", "Labels on the fixed scan, each of which stays rigid.")
    _add_structure(group, "--rigid-structures")
    for side in SIDES:
        add_file(
            group, f"--{side}-guides", f"Points on the {side} scan that must meet their pairs."
        )


def _sequence(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXIT_STATUSES
    text = "A 4D file or DICOM folder, or one scan for each frame, in order."
    parser.add_argument("frames", type=path, nargs="+", metavar="FRAMES", help=text)
    text = "Gets each frame's transform and contours, their union, motion.csv and the report."
    add_output(parser, "DIR", text, required=True)
    text = "The frame that the others are registered to, from 0. Default: 0."
    parser.add_argument("--reference", type=int, default=0, metavar="N", help=text)
    add_file(parser, "--labels", "The contours to follow, drawn on the reference frame.")
    _add_structure(parser, "--labels")
    add_file(parser, "--mask", "Match only this part of the reference frame.")
    text = "One file for each frame, in order, to measure the error. They never steer."
    parser.add_argument("--landmarks", type=path, nargs="+", default=[], metavar="FILE", help=text)
    add_coordinates(parser)
    add_settings(parser, Review, "review")
    _add_registration_settings(parser)


def _add_structure(parser: argparse._ActionsContainer, option: str) -> None:
    text = f"Take only this segment of {option}, by name or value. Repeatable."
    parser.add_argument("--structure", action="append", default=[], metavar="NAME", help=text)


def _add_checks(parser: argparse.ArgumentParser) -> None:
    add_truth(parser)
    text = "Register the other way too, and map where the two disagree. Takes twice as long."
    parser.add_argument("--consistency", action="store_true", help=text)
    add_settings(parser, Review, "review")


def _add_registration_settings(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "--preset", "Settings from a preset or a result.json; options override them.")
    add_settings(parser, RegistrationSettings)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add_transform(parser)
    add_scans(parser)
    add_output(
        parser, "DIR", "Gets result.json and report.html. Without it, only a summary is printed."
    )
    _add_checks(parser)
