"""Commands that train a registration network."""

import argparse

from ...training.settings import GeneralSettings, TrainingSettings
from ..options import add_settings
from .common import Commands, add_command, add_file, add_output


def add_commands(tasks: Commands) -> None:
    text = "Train a registration network. Ctrl-C stops it and keeps what it has learnt."
    parser = add_command(tasks, "registration", text, "train")
    add_file(parser, "data", "A folder with images/, or a table of pairs.", "DATA")
    _add_model(parser)
    add_settings(parser, TrainingSettings)
    text = "Train a network for any scans on generated images, as the bundled `general` was."
    parser = add_command(tasks, "general", text, "train")
    _add_model(parser)
    add_settings(parser, GeneralSettings)


def _add_model(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "MODEL", "The model's file, such as model.safetensors.", required=True)
    parser.add_argument("--resume", action="store_true", help="Go on from the model's checkpoint.")
