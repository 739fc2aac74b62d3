"""One case of a cohort: read from the scene as its file would be, or put into the scene."""

from pathlib import Path
from typing import Any

import slicer

from .background import Notes
from .inputs import CLASSES, checkNode
from .messages import Scan, Segments
from .nodes import Node, nodesOf
from .nodes.edits import ATTRIBUTE, isEdited, markUnedited
from .nodes.segments import readSegments, writeSegmentation
from .nodes.space import between, chained
from .nodes.volumes import displayOf, readVolume, writeVolume
from .record import RECORD_CLASS
from .views import setLayers

SOURCE_ATTRIBUTE = "DeepRegister.Source"


def readAsStored(scan: Node, labels: Node | None = None) -> Scan:
    """Without the scan's parent transform, which a model's training files did not have either."""
    checkNode(scan, "a scan", CLASSES["fixed"])
    if labels is not None:
        checkNode(labels, "a scan's labels", CLASSES["fixedLabels"])
    segments = labels and readSegments(labels, relativeTo(scan, labels), scan)
    return Scan(scan.GetName(), readVolume(scan, chained()), labels=segments)


def relativeTo(scan: Node, node: Node) -> Any:
    """The VTK transform that places a node in the scan's own space."""
    return between(node.GetParentTransformNode(), scan.GetParentTransformNode())


def sourceOf(node: Node) -> Path | None:
    """The file that a node was loaded from."""
    storage = node.GetStorageNode()
    name = node.GetAttribute(SOURCE_ATTRIBUTE) or (storage and storage.GetFileName())
    return Path(name) if name else None


def scanOf(segmentation: Node) -> Node | None:
    """The scan that the Segment Editor drew on."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    return segmentation.GetNodeReference(role)


def isUneditedOutput(node: Node) -> bool:
    return node.GetAttribute(ATTRIBUTE) is not None and not isEdited(node)


def isTaken(record: Notes, node: Node) -> bool:
    """Whether the user has corrected an output, or chosen it for something."""
    others = [each for each in nodesOf(node.GetScene(), RECORD_CLASS) if each is not record.node]
    return isEdited(node) or any(each.HasNodeReferenceID(None, node.GetID()) for each in others)


def startAfresh(record: Notes) -> Notes:
    """Remove the case that was opened last, unless it is taken: browsing must fill no memory."""
    isKept = any(isTaken(record, node) for node in record.outputs().values())
    record.release(lambda node: isKept)
    record.removeUnwritten()
    return record


def putScan(record: Notes, role: str, scan: Scan, source: str | None = None) -> Node:
    node = record.output(role, "vtkMRMLScalarVolumeNode", scan.name)
    writeVolume(node, scan.image)
    node.SetAttribute(SOURCE_ATTRIBUTE, source)
    displayOf(node)
    return node


def putSegments(record: Notes, name: str, labels: Segments, scan: Node) -> Node:
    """`labels` lie in the scan's own space."""
    node = record.output("segmentation", "vtkMRMLSegmentationNode", name)
    writeSegmentation(node, labels)
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), scan.GetID())
    node.SetAndObserveTransformNodeID(scan.GetTransformNodeID())
    displayOf(node)
    markUnedited(node)
    return node


def show(scan: Node, over: Node | None = None, segmentation: Node | None = None) -> None:
    """Fill the slice views with one patient: any other segmentation is hidden."""
    setLayers(scan, over, 0.5)
    for node in nodesOf(scan.GetScene(), "vtkMRMLSegmentationNode"):
        node.SetDisplayVisibility(node is segmentation)


def jumpToSegment(node: Node) -> None:
    """Move the slices to the first segment that holds anything: the middle ones may miss it."""
    centers = map(node.GetSegmentCenterRAS, node.GetSegmentation().GetSegmentIDs())
    if center := next(filter(None, centers), None):
        for view in nodesOf(node.GetScene(), "vtkMRMLSliceNode"):
            view.JumpSliceByOffsetting(*center)
