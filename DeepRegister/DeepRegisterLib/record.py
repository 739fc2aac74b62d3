"""A hidden node that remembers which outputs belong together, also in a saved scene."""

import functools
import json
from collections.abc import Callable
from typing import Any

from .nodes import Node, Scene, nodesOf, removeNode

FORMAT_VERSION = "1"
RECORD_CLASS = "vtkMRMLScriptedModuleNode"
KIND_ATTRIBUTE = "DeepRegister.Kind"
OUTPUT_PREFIX = "Output_"
SUMMARY = "Summary"
SEQUENCE_KIND = "Sequence"
SCAN_ROLES = {  # of each kind of record, the nodes without which it describes nothing
    "Registration": ("fixed", "moving"),
    "Alignment": ("fixed", "moving"),
    SEQUENCE_KIND: ("sequence",),
}


def recordNodes(scene: Scene) -> list[Node]:
    return [node for node in nodesOf(scene, RECORD_CLASS) if node.GetAttribute(KIND_ATTRIBUTE)]


def addRecordNode(scene: Scene, kind: str) -> Node:
    node = scene.AddNewNodeByClass(RECORD_CLASS, scene.GenerateUniqueName(kind))
    node.SetAttribute(KIND_ATTRIBUTE, kind)
    node.SetParameter("FormatVersion", FORMAT_VERSION)
    return node


@functools.cache
def forgetDeletedScans(scene: Scene) -> None:
    """From now on, remove a result's hidden record with its scan. The visible outputs stay."""

    def removeOrphans(*event: object) -> None:
        if scene.IsBatchProcessing():
            return
        for node in recordNodes(scene):
            roles = SCAN_ROLES.get(node.GetAttribute(KIND_ATTRIBUTE), ())
            scans = [node.GetNodeReference(role) for role in roles]
            if node.GetScene() and not all(scan and scan.GetScene() for scan in scans):
                scene.RemoveNode(node)

    for event in (scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
        scene.AddObserver(event, removeOrphans)
    removeOrphans()


class Record:
    """Outputs by role. Asking for a role again returns the same node, so runs do not pile up."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._written: set[str] = set()

    @property
    def kind(self) -> str:
        return self.node.GetAttribute(KIND_ATTRIBUTE)

    def get(self, role: str) -> Node | None:
        return self.node.GetNodeReference(OUTPUT_PREFIX + role)

    def outputs(self) -> dict[str, Node]:
        count = self.node.GetNumberOfNodeReferenceRoles()
        names = [self.node.GetNthNodeReferenceRole(index) for index in range(count)]
        roles = [n.removeprefix(OUTPUT_PREFIX) for n in names if n.startswith(OUTPUT_PREFIX)]
        return {role: node for role in roles if (node := self.get(role))}

    def output(self, role: str, className: str, name: str) -> Node:
        """The node to write to, in world coordinates."""
        node, scene = self.get(role), self.node.GetScene()
        if node is None:
            node = scene.AddNewNodeByClass(className, scene.GenerateUniqueName(name))
            self.node.SetNodeReferenceID(OUTPUT_PREFIX + role, node.GetID())
        if node.IsA("vtkMRMLTransformableNode"):
            node.SetAndObserveTransformNodeID(None)
        self._written.add(role)
        return node

    def release(self, isKept: Callable[[Node], bool]) -> None:
        """Hand outputs over to the user: they are never again updated or removed."""
        for role, node in self.outputs().items():
            if isKept(node):
                self.node.RemoveNodeReferenceIDs(OUTPUT_PREFIX + role)

    def removeUnwritten(self) -> None:
        """Remove what an earlier run made and this one did not, as it would mislead."""
        scene = self.node.GetScene()
        parents = {n.GetTransformNodeID() for n in nodesOf(scene, "vtkMRMLTransformableNode")}
        self.release(lambda node: node.GetID() in parents and not self._isWritten(node))
        for node in self.outputs().values():
            if not self._isWritten(node):
                removeNode(node)

    def _isWritten(self, node: Node) -> bool:
        return any(self.get(role) is node for role in self._written)


class Run(Record):
    """A record that also holds the numbers and the verdict of a registration."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(succeeded={self.succeeded}, message={self.message!r})"

    @property
    def summary(self) -> dict[str, Any]:
        """What the command line writes to `result.json`. Coordinates are LPS."""
        return json.loads(self.node.GetParameter(SUMMARY))

    @summary.setter
    def summary(self, summary: dict[str, Any]) -> None:
        self.node.SetParameter(SUMMARY, json.dumps(summary))

    @property
    def caseName(self) -> str:
        """What the user calls this case. The report takes it, unless it is given another."""
        return self.node.GetParameter("CaseName")

    @caseName.setter
    def caseName(self, name: str) -> None:
        self.node.SetParameter("CaseName", name)

    @property
    def succeeded(self) -> bool:
        return self.summary["succeeded"]

    @property
    def message(self) -> str:
        """The verdict and, if the images do not match, what to try."""
        return self.summary["message"]
