"""The command that registers a cohort."""

from ...settings import RegistrationSettings
from ..options import add_settings
from .common import Commands, add_command, add_coordinates, add_file, add_output


def add_commands(commands: Commands) -> None:
    text = "Register all pairs of a table, or all scans to one reference."
    parser = add_command(commands, "batch", text)
    parser.epilog = (
        "Run it again to do what is missing or changed; outdated results move to DIR/earlier. "
        "--overwrite runs and replaces all cases. Exit status: 0 all cases registered; "
        "3 some did not match or could not be run; 2 bad input, nothing written."
    )
    text = (
        "A table with the columns fixed and moving. With --reference: a folder of scans, "
        "or a table with the column moving."
    )
    add_file(parser, "data", text, "DATA")
    add_output(parser, "DIR", "Gets summary.csv, report.html and cases/.", required=True)
    add_file(parser, "--preset", "Settings from a preset or a result.json; options override them.")
    text = "The frame of every 4D moving scan, from 0, unless a column moving_frame names it."
    parser.add_argument("--moving-frame", type=int, metavar="N", help=text)
    add_coordinates(parser)

    reference = parser.add_argument_group("all scans to one reference")
    add_file(reference, "--reference", "The fixed scan of every case.", "IMAGE")
    for kind in ("labels", "landmarks", "mask"):
        add_file(reference, f"--reference-{kind}", f"Its {kind}.")
    reference.add_argument("--reference-frame", type=int, metavar="N", help="Its frame, from 0.")

    where = parser.add_argument_group("where to run")
    text = "Cases at a time. Default: one for each core, as far as the memory allows."
    where.add_argument("--jobs", type=int, metavar="N", help=text)
    text = "Use this Dask cluster, such as tcp://head-node:8786. Its workers must see the files."
    where.add_argument("--scheduler", metavar="ADDRESS", help=text)
    add_settings(parser, RegistrationSettings)
