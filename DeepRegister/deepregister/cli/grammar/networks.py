"""Commands that train a registration network."""

from ...training.settings import TrainingSettings
from ..options import add_settings
from .common import Commands, add_command, add_file, add_output


def add_commands(tasks: Commands) -> None:
    text = "Train a registration network. Ctrl-C stops it and keeps what it has learnt."
    parser = add_command(tasks, "registration", text, "train")
    add_file(parser, "data", "A folder with images/, or a table of pairs.", "DATA")
    add_output(parser, "MODEL", "The model's file, such as model.safetensors.", required=True)
    parser.add_argument("--resume", action="store_true", help="Go on from the model's checkpoint.")
    add_settings(parser, TrainingSettings)
