"""Commands that register a pair, or measure a registration."""

import argparse
from pathlib import Path

from ...settings import RegistrationSettings
from ..options import add_settings
from .common import (
    EXIT_STATUSES,
    SIDES,
    Commands,
    add_command,
    add_file,
    add_output,
    add_scans,
    add_transform,
    add_truth,
)


def add_commands(commands: Commands) -> None:
    text = "Register a generated breathing chest, and write its report."
    _demo(add_command(commands, "demo", text))
    _register(add_command(commands, "register", "Align a moving scan with a fixed one."))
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
    add_file(parser, "--preset", "Settings from a preset or a result.json; options override them.")
    add_truth(parser)
    add_settings(parser, RegistrationSettings)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add_transform(parser)
    add_scans(parser)
    add_output(
        parser, "DIR", "Gets result.json and report.html. Without it, only a summary is printed."
    )
    add_truth(parser)
