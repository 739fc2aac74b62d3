"""`deepregister sequence`."""

from argparse import Namespace
from dataclasses import replace

from ..files import results
from ..files.labels import as_mask
from ..saving import check_outputs
from ..sequences.frames import as_frames
from ..settings import Review
from . import DONE, NO_MATCH
from .findings import print_sequence
from .inputs import input_files, structures_of
from .options import given_settings, registration_settings
from .terminal import libraries_muted, progress_bar, say


def run(options: Namespace) -> int:
    settings, review = registration_settings(options), Review(**given_settings(options, Review))
    inputs, reference = list(input_files(options).values()), options.reference
    with progress_bar() as progress:
        progress("reading", 0)
        with libraries_muted():
            frames = as_frames(options.frames, reference)
            labels = structures_of(options.labels, "--labels", options, frames[reference].grid)
            mask = options.mask and as_mask(options.mask)
        from ..sequences.api import register_sequence  # bad files are refused without torch
        from ..sequences.result import output_names, pair_frame_landmarks

        landmarks = options.landmarks and pair_frame_landmarks(
            options.landmarks, frames, reference, options.coordinates
        )
        names = output_names(len(frames), labels is not None)
        check_outputs(options.output, names, options.overwrite, inputs)
        result = register_sequence(
            frames,
            reference,
            settings,
            labels=labels,
            mask=mask,
            progress=lambda stage, fraction: progress(stage, 0.8 * fraction),
        )
        progress("writing", 0.8)
        files = options.frames if len(options.frames) > 1 else []
        result = replace(result, inputs=inputs, names=[path.name for path in files])
        result.save(options.output, landmarks, review, overwrite=options.overwrite)
    print_sequence(result.to_dict(landmarks, review))
    say("Report", options.output / results.REPORT)
    return DONE if result.succeeded else NO_MATCH
