"""Registration from Python."""

import os
from pathlib import Path
from typing import Any

from . import pipeline
from .files.images import ImageSource, as_image
from .files.labels import LabelSource, as_mask
from .files.presets import with_values
from .files.transforms import TransformSource, as_transform, check_dimensions
from .progress import Progress, silent
from .result import RegistrationResult
from .settings import RegistrationSettings


def register(
    fixed: ImageSource,
    moving: ImageSource,
    settings: RegistrationSettings | None = None,
    *,
    fixed_mask: LabelSource | None = None,
    moving_mask: LabelSource | None = None,
    initial: TransformSource | None = None,
    progress: Progress = silent,
    **options: Any,
) -> RegistrationResult:
    """Align `moving` with `fixed`. Each is a path, a SimpleITK image or an `Image`.

    `options` replace single fields of `settings`: `until="rigid"`, `model=...`, `refine=False`,
    `network_only=True` and so on. `initial` maps fixed points to moving points.

    Bad input raises `InputError`. Images that do not match raise nothing: see `succeeded`.
    """
    if isinstance(options.get("model"), os.PathLike):
        options["model"] = os.fspath(options["model"])
    settings = with_values(settings or RegistrationSettings(), options)
    fixed_image, moving_image = as_image(fixed), as_image(moving)
    start = None if initial is None else as_transform(initial)
    check_dimensions(start, fixed_image.dimension, moving_image.dimension)
    outcome = pipeline.run(
        fixed_image,
        moving_image,
        settings,
        fixed_mask=None if fixed_mask is None else as_mask(fixed_mask),
        moving_mask=None if moving_mask is None else as_mask(moving_mask),
        initial=start,
        progress=progress,
    )
    inputs = _paths(
        fixed=fixed, moving=moving, fixed_mask=fixed_mask, moving_mask=moving_mask, initial=initial
    )
    return RegistrationResult(
        fixed_image, moving_image, outcome.transform, outcome, settings, inputs
    )


def load_result(
    transform: TransformSource, fixed: ImageSource, moving: ImageSource
) -> RegistrationResult:
    """A transform found earlier or by another tool, ready to be evaluated and reported."""
    found, fixed_image, moving_image = as_transform(transform), as_image(fixed), as_image(moving)
    check_dimensions(found, fixed_image.dimension, moving_image.dimension)
    inputs = _paths(fixed=fixed, moving=moving, transform=transform)
    return RegistrationResult(fixed_image, moving_image, found, inputs=inputs)


def _paths(**sources: object) -> dict[str, Path]:
    return {
        role: Path(source).expanduser().absolute()
        for role, source in sources.items()
        if isinstance(source, str | os.PathLike)
    }
