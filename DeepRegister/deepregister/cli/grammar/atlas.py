"""Commands that segment, and that train a model to."""

from ...atlas.settings import AtlasSettings
from ..options import add_settings
from .common import Commands, add_command, add_file, add_output


def add_commands(commands: Commands, tasks: Commands) -> None:
    text = "Segment a scan or a folder of scans, with a model or from labelled scans."
    parser = add_command(commands, "segment", text)
    add_file(parser, "input", "A scan, or a folder of scans.", "IMAGE_OR_FOLDER")
    teacher = parser.add_mutually_exclusive_group(required=True)
    text = "A model's file, or the bundled hippocampus."
    teacher.add_argument("--model", metavar="NAME_OR_FILE", help=text)
    text = "Use no model: register the labelled scans of this folder, and fuse their labels."
    add_file(teacher, "--atlases", text, "DATA")
    text = "With --atlases: they may show the other side of the body."
    parser.add_argument("--mirror", action="store_true", help=text)
    parser.add_argument("--frame", type=int, metavar="N", help="The frame of 4D scans, from 0.")
    text = "A .seg.nrrd, which keeps names and colours, or a label map; for a folder, a folder."
    add_output(parser, "FILE_OR_FOLDER", text, required=True)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N.")

    text = "Train segmentation and registration from a few labelled scans. Ctrl-C keeps the model."
    parser = add_command(tasks, "atlas", text, "train_atlas")
    add_file(parser, "data", "A folder with images/ and some labels/, or a table of pairs.", "DATA")
    add_output(parser, "MODEL", "The model's file, such as model.safetensors.", required=True)
    text = "Train on from this model; the data may have changed."
    parser.add_argument("--start-from", metavar="NAME_OR_FILE", help=text)
    parser.add_argument("--resume", action="store_true", help="Train on from MODEL itself.")
    add_settings(parser, AtlasSettings)
