"""Commands that use a transform."""

import argparse

from .common import (
    Commands,
    add_command,
    add_coordinates,
    add_file,
    add_output,
    add_transform,
    path,
)


def add_commands(commands: Commands) -> None:
    text = "Carry an image, labels or landmarks from moving space to fixed space."
    _apply(add_command(commands, "apply", text))
    text = "Write a transform, or its inverse, as a displacement field or ITK file."
    _export(add_command(commands, "export", text))


def _apply(parser: argparse.ArgumentParser) -> None:
    add_transform(parser)
    add_file(
        parser,
        "input",
        "An image, a label map, a .seg.nrrd, landmarks or a surface model.",
        "INPUT",
    )
    text = (
        "The output's grid: the fixed scan, or with --inverse the moving one. Landmarks need none."
    )
    add_file(parser, "--reference", text, "IMAGE")
    add_output(parser, "FILE", "Its ending sets the format.", required=True)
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
    add_coordinates(landmarks)
    add_file(
        landmarks, "--placed-on", "Their scan: needed for voxel indices, else a check.", "IMAGE"
    )


def _export(parser: argparse.ArgumentParser) -> None:
    add_transform(parser)
    text = "The field's grid: the fixed scan, or with --inverse the moving one."
    parser.add_argument("--reference", type=path, metavar="IMAGE", required=True, help=text)
    text = "A displacement field (.nii.gz, .nrrd, .mha) or an ITK transform (.h5; if linear, .tfm)."
    add_output(parser, "FILE", text, required=True)
    parser.add_argument("--inverse", action="store_true", help="Map moving points to fixed points.")
