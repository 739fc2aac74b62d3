"""The frames of a 4D scan, from one file or from many."""

import os
from collections.abc import Sequence

import SimpleITK as sitk

from ..errors import InputError
from ..files.images import ImageSource, as_image, read_frames
from ..files.itk import frames_from_sitk
from ..files.paths import source_name
from ..geometry.image import Image

FramesSource = ImageSource | Sequence[ImageSource]


def as_frames(source: FramesSource, reference: int) -> list[Image]:
    """At least two frames, with `reference` among them."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, str | os.PathLike):
        frames = read_frames(source)
    elif isinstance(source, sitk.Image):
        frames = frames_from_sitk(source)
    else:
        frames = [source] if isinstance(source, Image) else list(map(as_image, source))
    title = source_name(source, "the sequence")
    if len(frames) < 2:
        raise InputError(f"{title} has no second frame; give a 4D scan, or one scan for each frame")
    if reference not in range(len(frames)):
        raise InputError(f"{title} has no frame {reference}: its frames are 0 to {len(frames) - 1}")
    return frames
