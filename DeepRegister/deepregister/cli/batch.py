"""`deepregister batch`."""

import sys
from argparse import Namespace

from tqdm import tqdm

from ..batch.api import register_batch
from ..batch.outcomes import REGISTERED, CaseResult
from ..batch.summary import medians
from . import DONE, INTERRUPTED, NO_MATCH
from .options import registration_settings
from .terminal import progress_bar, say, stop_requests


def run(options: Namespace) -> int:
    with stop_requests() as stop, progress_bar() as progress:
        batch = register_batch(
            options.data,
            options.output,
            registration_settings(options),
            reference=options.reference,
            reference_labels=options.reference_labels,
            reference_landmarks=options.reference_landmarks,
            reference_mask=options.reference_mask,
            reference_frame=options.reference_frame,
            moving_frame=options.moving_frame,
            coordinates=options.coordinates,
            jobs=options.jobs,
            scheduler=options.scheduler,
            overwrite=options.overwrite,
            progress=progress,
            on_case=_announce,
            should_stop=stop.is_set,
        )
    say("Stopped" if batch.stopped else "Done", batch.message)
    middle = medians(batch)
    if "landmarks_after_mm" in middle:
        text = "median error {landmarks_before_mm:.2f} -> {landmarks_after_mm:.2f} mm"
        say("Landmarks", text.format_map(middle))
    if "dice_after" in middle:
        say("Labels", "median Dice {dice_before:.3f} -> {dice_after:.3f}".format_map(middle))
    say("Table", options.output / batch.table.name)
    say("Report", options.output / batch.report.name)
    return INTERRUPTED if batch.stopped else DONE if batch.succeeded else NO_MATCH


def _announce(case: CaseResult) -> None:
    """A cluster's log has no bar, so it gets the good cases too."""
    if case.status != REGISTERED or not (case.reused or sys.stderr.isatty()):
        line = ": ".join(filter(None, (case.name, case.status, case.message)))
        tqdm.write(" ".join(line.splitlines()), file=sys.stderr)
