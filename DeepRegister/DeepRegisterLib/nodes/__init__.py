"""Conversions between MRML nodes, which are in RAS, and the engine's arrays, which are in LPS.

A reader takes the VTK transform that places the node; by default, where the user sees it.
"""

from collections.abc import Iterable
from typing import Any

Node = Any  # Slicer's classes have no type stubs
Scene = Any


def nodesOf(scene: Scene, className: str) -> list[Node]:
    count = scene.GetNumberOfNodesByClass(className)
    return [scene.GetNthNodeByClass(index, className) for index in range(count)]


def referencesOf(node: Node, role: str) -> list[Node]:
    count = node.GetNumberOfNodeReferences(role)
    return [found for index in range(count) if (found := node.GetNthNodeReference(role, index))]


def setReferences(node: Node, role: str, targets: Iterable[Node]) -> None:
    ids = [target.GetID() for target in targets]
    node.RemoveNodeReferenceIDs(role)
    for nodeId in ids:
        node.AddNodeReferenceID(role, nodeId)


def removeNode(node: Node) -> None:
    scene = node.GetScene()
    if node.IsA("vtkMRMLSegmentationNode"):  # or each segment is erased voxel by voxel
        node.GetSegmentation().RemoveRepresentation("Binary labelmap")
    for doomed in (node, *referencesOf(node, "display"), *referencesOf(node, "storage")):
        if doomed.GetScene():  # desktop Slicer removes the helpers itself
            scene.RemoveNode(doomed)
