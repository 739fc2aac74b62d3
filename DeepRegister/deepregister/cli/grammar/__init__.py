"""The command line's grammar. Imports nothing heavy, so `--help` is instant."""

import argparse
from typing import Any, NoReturn

from ... import __version__
from ...errors import InputError
from . import atlas, batch, classifier, networks, registration, transforms
from .common import EXIT_STATUSES, add_command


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
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    registration.add_commands(commands)
    transforms.add_commands(commands)
    batch.add_commands(commands)
    train = add_command(commands, "train", "Train a network on your own scans.")
    tasks = train.add_subparsers(required=True, metavar="TASK")
    networks.add_commands(tasks)
    atlas.add_commands(commands, tasks)
    classifier.add_commands(commands, tasks)
    return parser
