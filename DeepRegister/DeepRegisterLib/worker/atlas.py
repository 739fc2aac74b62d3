"""The worker's tasks for DeepAtlas and label fusion."""

from pathlib import Path
from typing import Any

import torch

from deepregister.atlas import api
from deepregister.atlas.data import Example, examples_in
from deepregister.atlas.folder import Row
from deepregister.atlas.result import Segmentation
from deepregister.atlas.segmenter import load_segmenter
from deepregister.files.folders import scan_name
from deepregister.geometry.image import Image
from deepregister.networks.card import read_card

from ..messages import Scan, Segments
from .cases import isInFile, toSegments
from .channel import Channel
from .convert import toLabelMap

Loaded = tuple[Scan, Path | None]  # with the file that it came from
Reply = tuple[Segments, dict[str, float], float]


def train(
    channel: Channel, data: Path | None, examples: list[Loaded], **arguments: Any
) -> dict[str, Any]:
    summary = api.train_atlas(
        _joined(data, examples) if examples or not data else data,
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
    outlined = [example for example in _joined(data, examples) if example[1] is not None]
    return _reply(api.fuse_labels(image, outlined, **options, progress=channel.progress))


def card(channel: Channel, model: str) -> str:
    load_segmenter(model, torch.device("cpu"))
    return read_card(model).describe()


def _joined(data: Path | None, examples: list[Loaded]) -> list[Example]:
    """A scan that is both in the scene and in the folder counts once, with the scene's labels."""
    files = dict(examples_in(data)) if data else {}
    joined: list[Example] = []
    for scan, source in examples:
        twin = next((file for file in files if _isFrom(scan, source, file)), None)
        if twin and scan.labels:
            del files[twin]
        if scan.labels or not twin:
            joined.append((scan.image, toLabelMap(scan.labels)))
    return [*joined, *files.items()]


def _isFrom(scan: Scan, source: Path | None, file: Path) -> bool:
    """`file` may be a DICOM folder. A saved scene has its own copies, which keep only the name."""
    if source and file.resolve() in (source.resolve(), *source.resolve().parents):
        return True
    return scan.name.startswith(scan_name(file)) and isInFile(scan.image, file)


def _reply(segmentation: Segmentation) -> Reply:
    return toSegments(segmentation.labels), segmentation.volumes_ml, segmentation.certainty
