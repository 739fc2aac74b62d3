"""`deepregister segment`."""

from argparse import Namespace

from ..atlas.api import fuse_labels, segment, segment_folder
from ..atlas.data import examples_in, files_of
from ..atlas.folder import TABLE
from ..atlas.result import NO_MATCH_MESSAGE
from ..errors import InputError
from ..files.atomic import check_output
from ..files.folders import scans_in
from ..files.paths import existing
from ..networks.archive import model_file
from . import DONE, INTERRUPTED, NO_MATCH
from .terminal import progress_bar, say, stop_requests

SHOWN_ROWS = 10


def run(options: Namespace) -> int:
    if options.mirror and options.model:
        raise InputError("--mirror goes with --atlases; a model mirrors if it was trained to")
    source = existing(options.input)
    is_cohort = source.is_dir() and scans_in(source)  # or else it may be one DICOM series
    return _segment_folder(options) if is_cohort else _segment_scan(options)


def _segment_scan(options: Namespace) -> int:
    teachers = (
        [model_file(options.model)] if options.model else files_of(examples_in(options.atlases))
    )
    check_output(options.output, overwrite=options.overwrite, inputs=[options.input, *teachers])
    with progress_bar() as progress:
        shared = {"frame": options.frame, "device": options.device, "progress": progress}
        if options.model:
            segmentation = segment(options.input, options.model, **shared)
        else:
            segmentation = fuse_labels(
                options.input, options.atlases, mirror=options.mirror, **shared
            )
    segmentation.write(options.output)
    for name, volume_ml in segmentation.volumes_ml.items():
        say("Volume", f"{volume_ml:9.3f} ml  {name}")
    say("Certainty", f"{segmentation.certainty:.3f}")
    say("Written", options.output)
    if not segmentation.succeeded:
        say("NO MATCH", NO_MATCH_MESSAGE)
    return DONE if segmentation.succeeded else NO_MATCH


def _segment_folder(options: Namespace) -> int:
    if not options.model:
        raise InputError("--atlases segments one scan; for a folder, train a model on them")
    with stop_requests() as stop, progress_bar() as progress:
        rows = segment_folder(
            options.input,
            options.output,
            options.model,
            frame=options.frame,
            overwrite=options.overwrite,
            device=options.device,
            progress=progress,
            should_stop=stop.is_set,
        )
    failed = [row for row in rows if row["error"]]
    for row in failed:
        say("FAILED", row["error"])
    unmatched = [row for row in rows if row["certainty"] == 0]
    for row in unmatched:
        say("NO MATCH", f"{row['name']}: {NO_MATCH_MESSAGE}")
    for row in [row for row in rows if row["certainty"]][:SHOWN_ROWS]:
        say("Certainty", f"{row['certainty']:.3f}  {row['name']}")
    if kept := sum(row["kept"] for row in rows):
        say("Kept", f"{kept} earlier segmentations; --overwrite replaces them")
    if rows:
        say("Written", f"{options.output / TABLE} ({len(rows)} scans, the least certain first)")
    return INTERRUPTED if stop.is_set() else NO_MATCH if failed or unmatched else DONE
