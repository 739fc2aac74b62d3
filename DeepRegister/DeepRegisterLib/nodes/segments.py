"""Segmentations and label maps.

Labels are read on their own grids. Slicer's export to a reference volume loses voxels under a
deformation, and would resample them once more than needed.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from deepregister.errors import InputError
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

from ..i18n import _
from ..messages import Segment, Segments
from . import Node
from .contours import filledContours
from .space import gridOf, ijkToRasOf, matrixFrom, toWorld
from .volumes import imageDataOf, imageOf, placed, readVolume

BINARY_LABELMAP = "Binary labelmap"
CLOSED_SURFACE = "Closed surface"
PLANAR_CONTOUR = "Planar contour"
CONVERTER = slicer.vtkSegmentationConverter
GEOMETRY_PARAMETER = CONVERTER.GetReferenceImageGeometryParameterName()
TERMINOLOGY_TAG = "TerminologyEntry"


def isSegmentation(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLSegmentationNode"))


def hasSurfaces(node: Node) -> bool:
    """Whether a segmentation has surfaces that were not made from voxels."""
    segmentation = node.GetSegmentation()
    isVoxels = segmentation.GetSourceRepresentationName() == BINARY_LABELMAP
    return not isVoxels and segmentation.ContainsRepresentation(CLOSED_SURFACE)


def segmentNames(node: Node) -> list[str]:
    segmentation = node.GetSegmentation()
    return [segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()]


def readSegments(
    node: Node, placing: Any = None, scan: Node | None = None, names: Sequence[str] | None = None
) -> Segments:
    """All segments, or those of a segmentation that have these `names`.

    Surfaces and contours that name no voxel size of their own are filled with that of `scan`.
    """
    if isSegmentation(node):
        present = segmentNames(node)
        if missing := [name for name in names or () if name not in present]:
            message = _('"{name}" has no segment called "{segment}".')
            raise InputError(message.format(name=node.GetName(), segment=missing[0]))
        nameOf = dict(zip(node.GetSegmentation().GetSegmentIDs(), present, strict=True))
        labels = _readSegmentation(
            node, placing, scan, lambda key: names is None or nameOf[key] in names
        )
    elif names is None:
        labels = _readLabelMap(node, placing)
    else:
        raise InputError(_("Segments can be chosen by name only from a segmentation."))
    if not labels.segments:
        message = _('"{name}" holds no segments, or only empty ones were chosen.')
        raise InputError(message.format(name=node.GetName()))
    return labels


def readMask(node: Node, placing: Any = None, scan: Node | None = None) -> list[Image]:
    """Images that are nonzero within the mask. Of a segmentation, the visible segments count."""
    if not isSegmentation(node):
        return [readVolume(node, placing)]
    display = node.GetDisplayNode()
    labels = _readSegmentation(
        node, placing, scan, lambda key: display is None or display.GetSegmentVisibility(key)
    )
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


def writeSegmentation(node: Node, labels: Segments, scan: Node | None = None) -> None:
    """Labels that are cropped need their `scan`, or the Segment Editor would keep to the crop."""
    layers = [_orientedImage(layer) for layer in labels.layers]
    segmentation = node.GetSegmentation()
    with slicer.util.NodeModify(node):
        segmentation.RemoveRepresentation(BINARY_LABELMAP)  # or each is erased voxel by voxel
        segmentation.RemoveAllSegments()
        segmentation.SetSourceRepresentationName(BINARY_LABELMAP)
        geometry = CONVERTER.SerializeImageGeometry(layers[0])
        if scan:
            ijkToRas = slicer.util.vtkMatrixFromArray(matrixFrom(scan.GetIJKToRASMatrix))
            geometry = CONVERTER.SerializeImageGeometry(ijkToRas, scan.GetImageData())
        segmentation.SetConversionParameter(GEOMETRY_PARAMETER, geometry)
        for entry in labels.segments:
            segment = slicer.vtkSegment()
            segment.SetName(entry.name)
            segment.SetColor(entry.color)
            segment.SetLabelValue(entry.value)
            if entry.terminology:
                segment.SetTag(TERMINOLOGY_TAG, entry.terminology)
            segment.AddRepresentation(BINARY_LABELMAP, layers[entry.layer])
            segmentation.AddSegment(segment, entry.key)


def _readSegmentation(
    node: Node, placing: Any, scan: Node | None, isWanted: Callable[[str], bool]
) -> Segments:
    segmentation = _withVoxels(node, isWanted, scan)
    layers: dict[int, Any] = {}
    segments = []
    for segmentId in filter(isWanted, segmentation.GetSegmentIDs()):
        segment = segmentation.GetSegment(segmentId)
        data = segment.GetRepresentation(BINARY_LABELMAP)
        if data is None or data.IsEmpty():
            continue
        key = segmentation.GetLayerIndex(segmentId, BINARY_LABELMAP)
        layers[key] = data
        terminology = vtk.reference("")
        segment.GetTag(TERMINOLOGY_TAG, terminology)
        layer, value = list(layers).index(key), segment.GetLabelValue()
        name, color = segment.GetName(), segment.GetColor()
        segments.append(Segment(name, color, layer, value, terminology.get(), segmentId))
    placing = placing or toWorld(node)
    images = [imageOf(data, matrixFrom(data.GetImageToWorldMatrix)) for data in layers.values()]
    return Segments([placed(image, placing, nearest=True) for image in images], segments)


def _withVoxels(node: Node, isWanted: Callable[[str], bool], scan: Node | None) -> Any:
    """The node's segmentation, or a copy of it whose surfaces or contours have been filled."""
    source = node.GetSegmentation()
    if source.ContainsRepresentation(BINARY_LABELMAP):
        return source
    copy = slicer.vtkSegmentation()
    copy.DeepCopy(source)
    for segmentId in itertools.filterfalse(isWanted, source.GetSegmentIDs()):
        copy.RemoveSegment(segmentId)
    lattice = slicer.vtkOrientedImageData()
    lattice.SetDimensions(1, 1, 1)
    geometry = copy.GetConversionParameter(GEOMETRY_PARAMETER)
    if geometry:
        CONVERTER.DeserializeImageGeometry(geometry, lattice, False)
    elif scan:  # Slicer's own choice has 250 voxels along the first segment, however small
        lattice.SetImageToWorldMatrix(
            slicer.util.vtkMatrixFromArray(matrixFrom(scan.GetIJKToRASMatrix))
        )
    copy.SetConversionParameter(GEOMETRY_PARAMETER, CONVERTER.SerializeImageGeometry(lattice))
    if hasSurfaces(node):
        copy.SetSourceRepresentationName(CLOSED_SURFACE)
    if copy.GetSourceRepresentationName() == PLANAR_CONTOUR:
        _fillContours(copy, gridOf(lattice, matrixFrom(lattice.GetImageToWorldMatrix)))
    else:
        copy.CreateRepresentation(BINARY_LABELMAP)
    return copy


def _fillContours(segmentation: Any, lattice: Grid) -> None:
    segments = {key: segmentation.GetSegment(key) for key in segmentation.GetSegmentIDs()}
    contours = {key: segment.GetRepresentation(PLANAR_CONTOUR) for key, segment in segments.items()}
    segmentation.SetSourceRepresentationName(BINARY_LABELMAP)
    for key, segment in segments.items():
        if image := filledContours(contours[key], lattice):
            segment.AddRepresentation(BINARY_LABELMAP, _orientedImage(image))
            segment.SetLabelValue(1)
        else:
            segmentation.RemoveSegment(key)
    segmentation.CollapseBinaryLabelmaps(False)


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
