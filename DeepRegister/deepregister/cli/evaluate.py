"""`deepregister evaluate`."""

from argparse import Namespace
from dataclasses import replace

from ..api import load_result
from ..files import results
from ..files.atomic import atomic_folder
from ..result import CONSISTENCY
from ..saving import check_outputs
from ..settings import Review
from . import DONE
from .findings import print_findings
from .inputs import input_files, read_case, read_chain
from .options import given_settings
from .terminal import libraries_muted, print_summary, progress_bar, say


def run(options: Namespace) -> int:
    folder, inputs = options.output, input_files(options)
    review = Review(**given_settings(options, Review))
    names = [results.SUMMARY, results.REPORT, *[CONSISTENCY] * options.consistency]
    if folder:
        check_outputs(folder, names, options.overwrite, list(inputs.values()))
    with libraries_muted():
        case, transform = read_case(options), read_chain(options)
    result = replace(load_result(transform, case.fixed, case.moving), inputs=inputs)
    with progress_bar() as progress:
        consistency = result.consistency(progress) if options.consistency else None
    evaluation = result.measure(
        case.landmarks,
        case.labels,
        structures=case.structures,
        review=review,
        consistency=consistency,
    )
    if folder:
        with atomic_folder(folder, last=results.SUMMARY) as staging:
            result.write_findings(staging, evaluation, names)
    summary = result.to_dict(evaluation)
    print_summary(summary)
    print_findings(summary)
    if folder:
        say("Report", folder / results.REPORT)
    return DONE
