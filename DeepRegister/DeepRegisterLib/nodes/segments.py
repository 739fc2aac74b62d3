"""Segmentations and label maps.

Labels are read on their own grids. Slicer's export to a reference volume loses voxels under a
deformation, and would resample them once more than needed.
"""

from typing import Any

import numpy as np
import slicer
import vtk

from deepregister.errors import InputError
from deepregister.geometry.image import Image

from ..i18n import _
from ..messages import Segment, Segments
from . import Node
from .space import ijkToRasOf, matrixFrom, toWorld
from .volumes import imageDataOf, imageOf, placed, readVolume

BINARY_LABELMAP = "Binary labelmap"
TERMINOLOGY_TAG = "TerminologyEntry"


def isSegmentation(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLSegmentationNode"))


def readSegments(node: Node, placing: Any = None) -> Segments:
    labels = (
        _readSegmentation(node, placing) if isSegmentation(node) else _readLabelMap(node, placing)
    )
    if not labels.segments:
        raise InputError(_('"{name}" holds no segments.').format(name=node.GetName()))
    return labels


def readMask(node: Node, placing: Any = None) -> list[Image]:
    """Images that are nonzero within the mask. Of a segmentation, the visible segments count."""
    if not isSegmentation(node):
        return [readVolume(node, placing)]
    labels = _readSegmentation(node, placing, visibleOnly=True)
    if not labels.segments:
        raise InputError(_('The mask "{name}" has no visible segment.').format(name=node.GetName()))
    values = [
        [segment.value for segment in labels.segments if segment.layer == index]
        for index in range(len(labels.layers))
    ]
    return [
        Image(np.isin(layer.voxels, wanted).view(np.uint8), layer.grid)
        for layer, wanted in zip(labels.layers, values, strict=True)
    ]


def writeSegmentation(node: Node, labels: Segments) -> None:
    layers = [_orientedImage(layer) for layer in labels.layers]
    segmentation = node.GetSegmentation()
    with slicer.util.NodeModify(node):
        segmentation.RemoveAllSegments()
        segmentation.SetSourceRepresentationName(BINARY_LABELMAP)
        converter = slicer.vtkSegmentationConverter
        segmentation.SetConversionParameter(
            converter.GetReferenceImageGeometryParameterName(),
            converter.SerializeImageGeometry(layers[0]),
        )
        for entry in labels.segments:
            segment = slicer.vtkSegment()
            segment.SetName(entry.name)
            segment.SetColor(entry.color)
            segment.SetLabelValue(entry.value)
            if entry.terminology:
                segment.SetTag(TERMINOLOGY_TAG, entry.terminology)
            segment.AddRepresentation(BINARY_LABELMAP, layers[entry.layer])
            segmentation.AddSegment(segment)


def _readSegmentation(node: Node, placing: Any, visibleOnly: bool = False) -> Segments:
    segmentation = node.GetSegmentation()
    if not segmentation.ContainsRepresentation(BINARY_LABELMAP):
        segmentation = slicer.vtkSegmentation()  # a copy, as the input must stay as it is
        segmentation.DeepCopy(node.GetSegmentation())
        segmentation.CreateRepresentation(BINARY_LABELMAP)
    display = node.GetDisplayNode() if visibleOnly else None
    layers: dict[int, Any] = {}
    segments = []
    for segmentId in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segmentId)
        data = segment.GetRepresentation(BINARY_LABELMAP)
        isHidden = display is not None and not display.GetSegmentVisibility(segmentId)
        if data is None or data.IsEmpty() or isHidden:
            continue
        key = segmentation.GetLayerIndex(segmentId, BINARY_LABELMAP)
        layers[key] = data
        terminology = vtk.reference("")
        segment.GetTag(TERMINOLOGY_TAG, terminology)
        layer, value = list(layers).index(key), segment.GetLabelValue()
        segments.append(
            Segment(segment.GetName(), segment.GetColor(), layer, value, terminology.get())
        )
    placing = placing or toWorld(node)
    images = [imageOf(data, matrixFrom(data.GetImageToWorldMatrix)) for data in layers.values()]
    return Segments([placed(image, placing, nearest=True) for image in images], segments)


def _readLabelMap(node: Node, placing: Any) -> Segments:
    image = readVolume(node, placing)
    values = np.unique(image.voxels[image.voxels != 0])
    if np.any(values != np.round(values)):
        message = _('"{name}" is not a label map: its values are not whole numbers.')
        raise InputError(message.format(name=node.GetName()))
    colors = node.GetDisplayNode().GetColorNode() if node.GetDisplayNode() else None
    segments = []
    for value in map(int, values):
        name, color = "", [0.5, 0.5, 0.5, 1.0]
        if colors and 0 < value < colors.GetNumberOfColors():
            colors.GetColor(value, color)
            if not colors.GetSingletonTag():  # Slicer's own tables call any 2 "bone"
                name = colors.GetColorName(value) or ""
        segments.append(Segment(name, tuple(color[:3]), 0, value))
    return Segments([image], segments)


def _orientedImage(image: Image) -> Any:
    data = slicer.vtkOrientedImageData()
    data.ShallowCopy(imageDataOf(image))
    data.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijkToRasOf(image.grid)))
    return data
