"""The worker's tasks for DeepAtlas and label fusion."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from deepregister.atlas import api
from deepregister.atlas.data import Example, examples_in
from deepregister.atlas.folder import Row
from deepregister.atlas.result import Segmentation
from deepregister.atlas.segmenter import load_segmenter
from deepregister.files.images import read_grid, read_image
from deepregister.geometry.image import Image
from deepregister.networks.card import read_card

from ..messages import Scan, Segments
from .cases import toSegments
from .channel import Channel
from .convert import toLabelMap

Loaded = tuple[Scan, Path | None]  # with the file that it came from
Reply = tuple[Segments, dict[str, float], float]


def train(
    channel: Channel, data: Path | None, examples: list[Loaded], **arguments: Any
) -> dict[str, Any]:
    summary = api.train_atlas(
        data if data and not examples else _joined(examples_in(data) if data else [], examples),
        **arguments,
        on_update=channel.update,
        should_stop=channel.shouldStop,
    )
    return dict(summary)


def segment(channel: Channel, image: Image, model: str, device: str) -> Reply:
    return _reply(api.segment(image, model, device=device, progress=channel.progress))


def segmentFolder(channel: Channel, **arguments: Any) -> list[Row]:
    return api.segment_folder(
        **arguments, progress=channel.progress, should_stop=channel.shouldStop
    )


def fuse(
    channel: Channel, image: Image, data: Path | None, examples: list[Loaded], **options: Any
) -> Reply:
    files = [(scan, labels) for scan, labels in (examples_in(data) if data else []) if labels]
    outlined = _joined(files, examples)
    return _reply(api.fuse_labels(image, outlined, **options, progress=channel.progress))


def card(channel: Channel, model: str) -> str:
    load_segmenter(model, torch.device("cpu"))
    return read_card(model).describe()


def _joined(files: Iterable[tuple[Path, Path | None]], examples: list[Loaded]) -> list[Example]:
    """A scan that is both in the scene and in the folder counts once, with the scene's labels."""
    labelsOf, digestOf = dict(files), cache(_digestOfFile)
    joined: list[Example] = []
    for scan, source in examples:
        places = (source.resolve(), *source.resolve().parents) if source else ()  # DICOM folders
        twin = next((file for file in labelsOf if file.resolve() in places), None)
        if twin is None and labelsOf:  # a saved scene has copies of its own
            size, digest = scan.image.grid.voxel_count, _digest(scan.image)
            twin = next((file for file in labelsOf if digestOf(file, size) == digest), None)
        if twin and scan.labels:
            del labelsOf[twin]
        if scan.labels or not twin:
            joined.append((scan.image, toLabelMap(scan.labels)))
    return [*joined, *labelsOf.items()]


def _digestOfFile(file: Path, size: int) -> bytes | None:
    """A file of another size need not be read."""
    return _digest(read_image(file)) if read_grid(file)[0].voxel_count == size else None


def _digest(image: Image) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(image.reoriented().voxels, np.float32).data).digest()


def _reply(segmentation: Segmentation) -> Reply:
    return toSegments(segmentation.labels), segmentation.volumes_ml, segmentation.certainty
