"""`deepregister export`."""

from argparse import Namespace

from ..files.atomic import check_output
from ..files.images import read_grid
from ..files.transforms import check_dimensions, write_transform
from . import DONE
from .inputs import input_files, read_chain
from .terminal import libraries_muted, say


def run(options: Namespace) -> int:
    check_output(options.output, overwrite=options.overwrite, inputs=input_files(options).values())
    with libraries_muted():
        transform = read_chain(options)
        grid, dimension = read_grid(options.reference)
    check_dimensions(transform, dimension)
    write_transform(transform.inverse() if options.inverse else transform, options.output, grid)
    say("Written", options.output)
    return DONE
