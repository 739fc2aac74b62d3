"""Further nodes that follow the moving scan: volumes, segmentations, models and markups."""

from collections.abc import Sequence

import slicer

from deepregister.geometry.image import Image

from .messages import Segments, Voxels
from .nodes import Node
from .nodes.segments import CLOSED_SURFACE, hasSurfaces, isSegmentation, readSegments
from .nodes.space import between, chained
from .nodes.volumes import displayOf, isLabelMap, readVolume
from .outputs import copyMeaning, writeLabels, writeLike
from .placement import Placement
from .result import Result


class Followers:
    """The worker resamples `voxels`. Points and surfaces are moved here, and stay what they are."""

    def __init__(self, nodes: Sequence[Node], placement: Placement) -> None:
        self._nodes, self._placement = nodes, placement
        self._resampled = [node for node in nodes if _hasVoxels(node)]
        self.voxels = [self._read(node) for node in self._resampled]

    def write(self, result: Result, pattern: str, warped: Sequence[Voxels]) -> None:
        """Make a copy of each on the fixed scan. `pattern` makes its name from `{name}`."""
        voxelsOf = dict(zip(self._resampled, warped, strict=True))
        for source in self._nodes:
            role, name = result.roleOfMoved(source), pattern.format(name=source.GetName())
            isNew, voxels = result.get(role) is None, voxelsOf.get(source)
            if isinstance(voxels, Image):
                copy = writeLike(source, result, role, name, voxels)
            elif isinstance(voxels, Segments):
                copy = writeLabels(source, result, role, name, voxels)
            else:
                copy = result.output(role, source.GetClassName(), name)
                self._move(source, copy, result)
            result.markMoved(source, copy)
            if isNew:
                _showLike(source, copy)
                _fileBeside(source, copy)

    def _read(self, node: Node) -> Voxels:
        placing = self._placement.followerToEngine(node)
        if isSegmentation(node) or isLabelMap(node):
            return readSegments(node, placing, self._placement.inputs.moving)
        return readVolume(node, placing)

    def _move(self, source: Node, copy: Node, result: Result) -> None:
        toFixed = chained(
            self._placement.followerToEngine(source),
            self._placement.engineToMoving(),
            between(result.transformNode, None),
        )
        with slicer.util.NodeModify(copy):
            copy.CopyContent(source)
            copyMeaning(source, copy)
            if isSegmentation(copy):  # contours would not stay planar
                copy.GetSegmentation().SetSourceRepresentationName(CLOSED_SURFACE)
            copy.ApplyTransform(toFixed)
            if isSegmentation(copy):
                copy.SetReferenceImageGeometryParameterFromVolumeNode(result.inputs.fixed)


def _hasVoxels(node: Node) -> bool:
    return not hasSurfaces(node) if isSegmentation(node) else bool(node.IsA("vtkMRMLVolumeNode"))


def _showLike(source: Node, copy: Node) -> None:
    display = displayOf(copy)
    if source.GetDisplayNode():
        display.CopyContent(source.GetDisplayNode())
    display.SetVisibility(True)


def _fileBeside(source: Node, copy: Node) -> None:
    """SlicerRT keeps the unit of a dose on the study that holds it."""
    tree = source.GetScene().GetSubjectHierarchyNode()
    if item := tree.GetItemByDataNode(source):
        tree.CreateItem(tree.GetItemParent(item), copy)
