"""The worker's tasks for 4D scans."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from deepregister.files.atomic import write_text
from deepregister.files.folders import scan_name
from deepregister.files.labels import LabelMap
from deepregister.geometry.image import Image
from deepregister.outcome import Outcome, Verdict
from deepregister.report.sequence import render_sequence_report
from deepregister.sequences.api import register_sequence
from deepregister.sequences.frames import as_frames
from deepregister.sequences.result import SequenceResult
from deepregister.settings import RegistrationSettings, Review

from ..messages import Chain, Followed, Segments
from .channel import Channel
from .convert import toChain, toLabelMap, toMask, toTransform

REGISTRATION_SHARE = 0.9  # of the progress bar


def read(channel: Channel, path: Path) -> tuple[str, list[Image]]:
    channel.progress("reading", 0.5)
    return scan_name(path), as_frames(path, 0)


def register(
    channel: Channel,
    frames: list[Image],
    reference: int,
    settings: RegistrationSettings,
    contours: Segments | None,
    mask: list[Image] | None,
) -> Followed:
    result = register_sequence(
        frames,
        reference,
        settings,
        labels=toLabelMap(contours),
        mask=toMask(mask),
        progress=lambda stage, share: channel.progress("frames", share * REGISTRATION_SHARE),
    )
    channel.progress("measuring", REGISTRATION_SHARE)
    followed = Followed(result.to_dict(), list(map(toChain, result.transforms)), [], None)
    if contours is None or result.union is None:
        return followed
    onFrames = [_like(contours, result.labels_on(index)) for index in range(len(frames))]
    return replace(followed, contours=onFrames, union=_like(contours, result.union))


def report(
    channel: Channel,
    frames: list[Image],
    transforms: list[Chain],
    contours: Segments | None,
    summary: dict[str, Any],
    review: Review,
    path: str,
) -> str:
    channel.progress("reporting", 0.5)
    outcomes: list[Outcome | None] = [
        Outcome(
            toTransform(chain),
            (),
            Verdict(frame["succeeded"], frame["match_score"], ""),
            None,
            None,
            "",
        )
        for chain, frame in zip(transforms, summary["frames"], strict=True)
    ]
    settings = RegistrationSettings(**summary["settings"])
    result = SequenceResult(frames, summary["reference"], outcomes, settings, toLabelMap(contours))
    write_text(path, render_sequence_report(result, summary | {"review": asdict(review)}))
    return path


def _like(contours: Segments, labels: LabelMap) -> Segments:
    """With the IDs and terms of `contours`, and cropped: ten frames of a CT would fill a GB."""
    segments = [
        replace(own, layer=carried.layer, value=carried.value)
        for own, carried in zip(contours.segments, labels.segments, strict=True)
    ]
    inside = np.any([layer.voxels for layer in labels.layers], axis=0)
    (box,) = ndimage.find_objects(inside.view(np.uint8)) or [(slice(0, 1),) * 3]
    grid = labels.grid.region([side.start for side in box], inside[box].shape)
    return Segments([Image(layer.voxels[box].copy(), grid) for layer in labels.layers], segments)
