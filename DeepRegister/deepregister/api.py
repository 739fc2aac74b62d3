"""Registration from Python."""

import os
from pathlib import Path
from typing import Any

from . import pipeline
from .errors import InputError
from .files.boxes import BoxSource
from .files.images import ImageSource, as_image
from .files.labels import LabelSource, as_mask
from .files.landmarks import LandmarkSource
from .files.presets import with_values
from .files.transforms import TransformSource, check_dimensions
from .progress import Progress, silent
from .result import RegistrationResult
from .settings import RegistrationSettings
from .steering import read_corrections, with_its_history


def register(
    fixed: ImageSource,
    moving: ImageSource,
    settings: RegistrationSettings | None = None,
    *,
    fixed_frame: int | None = None,
    moving_frame: int | None = None,
    fixed_mask: LabelSource | None = None,
    moving_mask: LabelSource | None = None,
    initial: TransformSource | None = None,
    previous: TransformSource | None = None,
    box: BoxSource | None = None,
    rigid_structures: LabelSource | None = None,
    fixed_guides: LandmarkSource | None = None,
    moving_guides: LandmarkSource | None = None,
    coordinates: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> RegistrationResult:
    """Align `moving` with `fixed`. Each is a path, a SimpleITK image or an `Image`.

    `options` replace single fields of `settings`: `until="rigid"`, `model=...`, `refine=False`,
    `network_only=True` and so on. `initial` maps fixed points to moving points. `fixed_frame`
    and `moving_frame` pick a frame of a 4D scan, from 0.

    A correction goes on from the transform `previous`. With or without one, `box` confines the
    match, `rigid_structures` stay rigid (both on the fixed scan), and the guides are brought
    together. `coordinates` is for point tables that do not say theirs.

    Bad input raises `InputError`. Images that do not match raise nothing: see `succeeded`.
    """
    settings = with_values(settings or RegistrationSettings(), options)
    if initial is not None and previous is not None:
        raise InputError("a correction starts from the previous result; leave the initial one out")
    if rigid_structures is not None and settings.until == "affine":
        raise InputError("an affine stretches rigid structures too; choose rigid or deformable")
    fixed_image = as_image(fixed, fixed_frame, "fixed_frame =")
    moving_image = as_image(moving, moving_frame, "moving_frame =")
    start = None if initial is None else with_its_history(initial)
    check_dimensions(start, fixed_image.dimension, moving_image.dimension)
    masks = (
        None if fixed_mask is None else as_mask(fixed_mask),
        None if moving_mask is None else as_mask(moving_mask),
    )
    steering: dict[str, Any] = {
        "previous": previous,
        "box": box,
        "rigid_structures": rigid_structures,
        "fixed_guides": fixed_guides,
        "moving_guides": moving_guides,
    }
    corrections = read_corrections(fixed_image, moving_image, **steering, coordinates=coordinates)
    outcome = pipeline.run(
        fixed_image,
        moving_image,
        settings,
        fixed_mask=masks[0],
        moving_mask=masks[1],
        initial=start,
        corrections=corrections,
        progress=progress,
    )
    inputs = _paths(
        fixed=fixed,
        moving=moving,
        fixed_mask=fixed_mask,
        moving_mask=moving_mask,
        initial=initial,
        **steering,
    )
    return RegistrationResult(
        fixed_image,
        moving_image,
        outcome.transform,
        outcome,
        settings,
        inputs,
        masks,
        start,
        corrections,
    )


def load_result(
    transform: TransformSource, fixed: ImageSource, moving: ImageSource
) -> RegistrationResult:
    """A transform found earlier or by another tool, ready to be evaluated and reported."""
    found, fixed_image, moving_image = (
        with_its_history(transform),
        as_image(fixed),
        as_image(moving),
    )
    check_dimensions(found, fixed_image.dimension, moving_image.dimension)
    inputs = _paths(fixed=fixed, moving=moving, transform=transform)
    return RegistrationResult(fixed_image, moving_image, found, inputs=inputs)


def _paths(**sources: object) -> dict[str, Path]:
    return {
        role: Path(source).expanduser().absolute()
        for role, source in sources.items()
        if isinstance(source, str | os.PathLike)
    }
