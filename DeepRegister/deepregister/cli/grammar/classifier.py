"""Commands that train and use a healthy/diseased classifier."""

from ...classifier.settings import ClassifierSettings
from ...settings import RegistrationSettings
from ..options import add_settings
from .common import Commands, add_command, add_file, add_output, path


def add_commands(commands: Commands, tasks: Commands) -> None:
    text = "Train and cross-validate a healthy/diseased classifier on the deformations of pairs."
    parser = add_command(tasks, "classifier", text, "train_classifier")
    add_file(parser, "table", "A table with fixed, moving and a diagnosis.", "PAIRS.csv")
    add_output(parser, "MODEL", "The model's file, such as hearts.safetensors.", required=True)
    text = "Changes nothing: a run always goes on from the registrations in its cache."
    parser.add_argument("--resume", action="store_true", help=text)
    add_file(parser, "--preset", "Registration settings from a file; options replace single ones.")
    add_settings(parser, ClassifierSettings)
    add_settings(parser, RegistrationSettings)

    text = "Give each pair of a table its probability of disease."
    parser = add_command(commands, "classify", text)
    add_file(parser, "table", "A table with fixed, moving and what else training had.", "PAIRS.csv")
    parser.add_argument(
        "--model", type=path, required=True, metavar="FILE", help="A trained classifier."
    )
    add_output(parser, "PREDICTIONS.csv", "The table, with a column probability.", required=True)
    add_file(parser, "--maps", "A folder for each pair's map of departure from health.", "DIR")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
