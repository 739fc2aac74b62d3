"""`deepregister evaluate`."""

from argparse import Namespace
from dataclasses import replace

from ..api import load_result
from ..files import results
from ..files.atomic import atomic_folder, check_output
from . import DONE
from .inputs import input_files, read_case, read_chain
from .terminal import libraries_muted, print_summary, say


def run(options: Namespace) -> int:
    folder, inputs = options.output, input_files(options)
    if folder:
        for name in (results.SUMMARY, results.REPORT):
            check_output(folder / name, overwrite=options.overwrite, inputs=inputs.values())
    with libraries_muted():
        case, transform = read_case(options), read_chain(options)
    result = replace(load_result(transform, case.fixed, case.moving), inputs=inputs)
    evaluation = result.measure(case.landmarks, case.labels)
    summary = result.to_dict(evaluation)
    if folder:
        with atomic_folder(folder, last=results.SUMMARY) as staging:
            result.write_report(staging / results.REPORT, evaluation)
            results.write_summary(summary, staging)
    print_summary(summary)
    if folder:
        say("Report", folder / results.REPORT)
    return DONE
