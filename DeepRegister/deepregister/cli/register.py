"""`deepregister register`."""

from argparse import Namespace
from dataclasses import replace

from ..files import results
from ..files.labels import as_mask
from ..files.presets import read_preset, with_values
from ..settings import RegistrationSettings
from . import DONE, NO_MATCH
from .inputs import input_files, read_case
from .options import given_settings
from .terminal import libraries_muted, print_summary, progress_bar, say


def run(options: Namespace) -> int:
    preset = read_preset(options.preset) if options.preset else RegistrationSettings()
    settings = with_values(preset, given_settings(options, RegistrationSettings))
    inputs = input_files(options)
    results.check_folder(options.output, overwrite=options.overwrite, inputs=inputs.values())
    with progress_bar() as progress:
        progress("reading", 0)
        with libraries_muted():
            case = read_case(options)
            masks = [path and as_mask(path) for path in (options.fixed_mask, options.moving_mask)]
        # Bad files have been refused by now, without the wait for torch.
        from ..api import register
        from ..files.transforms import read_transform

        with libraries_muted():
            initial = options.initial and read_transform(options.initial)
        result = register(
            case.fixed,
            case.moving,
            settings,
            fixed_mask=masks[0],
            moving_mask=masks[1],
            initial=initial,
            progress=lambda stage, fraction: progress(stage, 0.8 * fraction),
        )
        result = replace(result, inputs=inputs)
        progress("measuring", 0.8)
        evaluation = result.measure(case.landmarks, case.labels)
        progress("writing", 0.9)
        result.save(options.output, evaluation, overwrite=options.overwrite)
    print_summary(result.to_dict(evaluation))
    say("Report", options.output / results.REPORT)
    return DONE if result.succeeded else NO_MATCH
