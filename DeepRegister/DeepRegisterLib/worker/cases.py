"""Between a cohort's files and the scans of the scene."""

from pathlib import Path

from deepregister.files.folders import scan_name
from deepregister.files.images import read_image
from deepregister.files.labels import LabelMap, read_labels

from ..messages import Scan, Segment, Segments
from .channel import Channel


def read(channel: Channel, image: str, labels: str) -> Scan:
    """With the engine's readers, so that the scan lies where its segments were made."""
    return Scan(scan_name(Path(image)), read_image(image), labels=toSegments(read_labels(labels)))


def toSegments(labels: LabelMap) -> Segments:
    segments = [Segment(s.name, s.color, s.layer, s.value) for s in labels.segments]
    return Segments(list(labels.layers), segments)
