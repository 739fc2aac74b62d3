"""Tells whether the user has corrected an output by hand, also after the scene was reopened."""

import hashlib

import numpy as np

from deepregister.errors import InputError

from . import Node
from .markups import readPoints
from .segments import isSegmentation, readSegments
from .space import chained

ATTRIBUTE = "DeepRegister.Fingerprint"


def markUnedited(node: Node) -> None:
    node.SetAttribute(ATTRIBUTE, _fingerprint(node))


def isEdited(node: Node) -> bool:
    marked = node.GetAttribute(ATTRIBUTE)
    return marked is not None and marked != _fingerprint(node)


def _fingerprint(node: Node) -> str | None:
    """Of what a file keeps: it may crop, flip and renumber the voxels."""
    content: object
    if node.IsA("vtkMRMLMarkupsNode"):
        points = readPoints(node, chained())
        content = points.names, (points.positionsMm.round(2) + 0).tolist()  # + 0 clears -0.0
    elif isSegmentation(node) or node.IsA("vtkMRMLLabelMapVolumeNode"):
        content = _segmentSizes(node)
    else:
        return None
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _segmentSizes(node: Node) -> list[tuple[str | int, int]]:
    try:
        labels = readSegments(node, chained())
    except InputError:
        return []
    counts = [
        dict(zip(*np.unique(layer.voxels[layer.voxels != 0], return_counts=True), strict=True))
        for layer in labels.layers
    ]
    return [
        (segment.name if isSegmentation(node) else segment.value, int(count))
        for segment in labels.segments
        if (count := counts[segment.layer].get(segment.value))
    ]
