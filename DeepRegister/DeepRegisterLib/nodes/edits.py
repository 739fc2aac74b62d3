"""Tells whether the user has corrected an output by hand, also after the scene was reopened."""

import hashlib
from typing import Any

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from deepregister.errors import InputError

from ..messages import Segments
from . import Node
from .markups import readPoints
from .segments import hasSurfaces, isSegmentation, readSegments, segmentNames
from .sequences import SEQUENCE, itemsOf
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
    elif node.IsA(SEQUENCE):
        content = list(map(_fingerprint, itemsOf(node)))
    elif node.IsA("vtkMRMLModelNode"):
        content = _meshFacts(node.GetMesh())
    elif isSegmentation(node) and hasSurfaces(node):  # to edit them, Slicer makes voxels of them
        content = segmentNames(node)
    elif isSegmentation(node) or node.IsA("vtkMRMLLabelMapVolumeNode"):
        content = _sizesIn(node)
    else:
        return None
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _meshFacts(mesh: Any) -> list[float]:
    if mesh is None or mesh.GetNumberOfPoints() == 0:
        return []
    points = vtk_to_numpy(mesh.GetPoints().GetData()).astype(float)
    return [len(points), *(np.round([points.mean(0), points.std(0)], 2).ravel() + 0).tolist()]


def _sizesIn(node: Node) -> list[tuple[str | int, int]]:
    try:
        return segmentSizes(node, readSegments(node, chained()))
    except InputError:
        return []


def segmentSizes(node: Node, labels: Segments) -> list[tuple[str | int, int]]:
    """The voxels in each of the `labels` that were read from `node`."""
    counts = [
        dict(zip(*np.unique(layer.voxels[layer.voxels != 0], return_counts=True), strict=True))
        for layer in labels.layers
    ]
    return [
        (segment.name if isSegmentation(node) else segment.value, int(count))
        for segment in labels.segments
        if (count := counts[segment.layer].get(segment.value))
    ]
