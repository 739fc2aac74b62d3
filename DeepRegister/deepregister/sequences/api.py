"""Registration of a 4D scan from Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import pipeline
from ..errors import InputError
from ..evaluation.truth import placed_labels
from ..files.labels import LabelSource, as_mask
from ..files.presets import with_values
from ..outcome import Outcome
from ..progress import Progress, silent
from ..settings import RegistrationSettings
from .frames import FramesSource, as_frames
from .result import SequenceResult


def register_sequence(
    frames: FramesSource,
    reference: int = 0,
    settings: RegistrationSettings | None = None,
    *,
    labels: LabelSource | None = None,
    structures: Sequence[str] = (),
    mask: LabelSource | None = None,
    progress: Progress = silent,
    **options: Any,
) -> SequenceResult:
    """Register every frame to the frame `reference`, counted from 0.

    `frames` is a 4D file or SimpleITK image, or a list of scans. `labels` are contours on the
    reference, to be followed: all of them, or those named in `structures`. `mask`, on the
    reference too, is the part to match. `options` are those of `register`.
    """
    settings = with_values(settings or RegistrationSettings(), options)
    images = as_frames(frames, reference)
    if structures and labels is None:
        raise InputError("structures are named, but there are no labels to find them in")
    fixed = images[reference]
    followed = None
    if labels is not None:
        chosen = [structures] if isinstance(structures, str) else structures
        followed = placed_labels(labels, fixed.grid, "the labels", chosen)
    fixed_mask = None if mask is None else as_mask(mask)

    others = [index for index in range(len(images)) if index != reference]
    outcomes: list[Outcome | None] = [None] * len(images)
    for done, index in enumerate(others):

        def report(_: str, fraction: float, done: int = done) -> None:
            progress(f"frame {done + 1} of {len(others)}", (done + fraction) / len(others))

        try:
            outcomes[index] = pipeline.run(
                fixed, images[index], settings, fixed_mask=fixed_mask, progress=report
            )
        except InputError as error:
            raise InputError(f"frame {index} against frame {reference}: {error}") from None
    paths = _paths(*frames) if isinstance(frames, list | tuple) else _paths(frames)
    names = [path.name for path in paths] if len(paths) == len(images) else []
    return SequenceResult(
        images, reference, outcomes, settings, followed, paths + _paths(labels, mask), names
    )


def _paths(*sources: object) -> list[Path]:
    return [Path(item).expanduser() for item in sources if isinstance(item, str | os.PathLike)]
