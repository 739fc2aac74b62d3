"""`deepregister register`."""

from argparse import Namespace
from dataclasses import replace

from ..files import results
from ..files.labels import as_mask
from ..saving import check_outputs
from ..settings import Review
from . import DONE, NO_MATCH
from .findings import print_findings
from .inputs import input_files, read_case, structures_of
from .options import given_settings, registration_settings
from .terminal import libraries_muted, print_summary, progress_bar, say


def run(options: Namespace) -> int:
    settings, review = registration_settings(options), Review(**given_settings(options, Review))
    if options.previous and options.previous.is_dir():
        options.previous /= results.TRANSFORM
    inputs = input_files(options)
    results.check_folder(options.output, overwrite=options.overwrite, inputs=inputs.values())
    share = 0.4 if options.consistency else 0.8  # of the progress bar, for one registration
    with progress_bar() as progress:
        progress("reading", 0)
        with libraries_muted():
            case = read_case(options)
            masks = [path and as_mask(path) for path in (options.fixed_mask, options.moving_mask)]
            rigid = structures_of(
                options.rigid_structures, "--rigid-structures", options, case.fixed.grid
            )
        # Bad scans have been refused by now, without the wait for torch.
        from ..api import register
        from ..followers import read_followers
        from ..result import output_names
        from ..steering import with_its_history

        with libraries_muted():
            starts = [
                path and with_its_history(path) for path in (options.initial, options.previous)
            ]
            followers = read_followers(
                options.also_move, case.fixed, case.moving, options.coordinates
            )
        names = output_names(followers, options.consistency)
        check_outputs(options.output, names, options.overwrite, list(inputs.values()))
        result = register(
            case.fixed,
            case.moving,
            settings,
            fixed_mask=masks[0],
            moving_mask=masks[1],
            initial=starts[0],
            previous=starts[1],
            box=options.box,
            rigid_structures=rigid,
            fixed_guides=options.fixed_guides,
            moving_guides=options.moving_guides,
            coordinates=options.coordinates,
            progress=lambda stage, fraction: progress(stage, share * fraction),
        )
        result, consistency = replace(result, inputs=inputs), None
        if options.consistency:
            consistency = result.consistency(
                lambda stage, done: progress(stage, share * (1 + done))
            )
        progress("measuring", 0.8)
        evaluation = result.measure(
            case.landmarks,
            case.labels,
            structures=case.structures,
            review=review,
            consistency=consistency,
        )
        progress("writing", 0.9)
        result.save(options.output, evaluation, overwrite=options.overwrite, also_move=followers)
    summary = result.to_dict(evaluation)
    print_summary(summary)
    print_findings(summary)
    for follower in followers:
        say("Moved", options.output / follower.name)
    say("Report", options.output / results.REPORT)
    return DONE if result.succeeded else NO_MATCH
