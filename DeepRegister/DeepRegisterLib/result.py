"""A registration as it stands in the scene."""

import itertools
import json
from typing import Any

from .inputs import CLASSES, FOLLOWERS, Inputs
from .nodes import Node, Scene, setReferences
from .record import KIND_ATTRIBUTE, SEQUENCE_KIND, SUMMARY, Record, recordNodes

STAGE_PREFIX, MOVED_PREFIX = "stage_", "moved_"
SOURCE_ROLE = "DeepRegister.MovedFrom"


class Result(Record):
    """The nodes and the numbers of the latest run on one pair. A node that was not made is None."""

    @classmethod
    def all(cls, scene: Scene) -> list["Result"]:
        records = [cls(node) for node in recordNodes(scene) if node.GetParameter(SUMMARY)]
        return [record for record in records if record.kind != SEQUENCE_KIND]

    @classmethod
    def find(cls, scene: Scene, kind: str, fixed: Node, moving: Node) -> "Result | None":
        for result in cls.all(scene):
            inputs = result.inputs
            isPair = inputs.fixed is fixed and inputs.moving is moving and fixed and moving
            if isPair and result.node.GetAttribute(KIND_ATTRIBUTE) == kind:
                return result
        return None

    def __repr__(self) -> str:
        return f"Result(succeeded={self.succeeded}, message={self.message!r})"

    def store(self, inputs: Inputs, summary: dict[str, Any]) -> None:
        for role in CLASSES:
            node = getattr(inputs, role)
            self.node.SetNodeReferenceID(role, node and node.GetID())
        setReferences(self.node, FOLLOWERS, inputs.alsoMove)
        self.node.SetParameter(SUMMARY, json.dumps(summary))

    def roleOfMoved(self, source: Node) -> str:
        """The role of that node's copy, or a free one. IDs change when scenes are merged."""
        outputs = self.outputs()
        for role, node in outputs.items():
            if role.startswith(MOVED_PREFIX) and node.GetNodeReference(SOURCE_ROLE) is source:
                return role
        roles = (f"{MOVED_PREFIX}{number}" for number in itertools.count())
        return next(role for role in roles if role not in outputs)

    def markMoved(self, source: Node, copy: Node) -> None:
        copy.SetNodeReferenceID(SOURCE_ROLE, source.GetID())

    def moved(self, source: Node) -> Node | None:
        """The copy, on the fixed scan, of a node that was in `alsoMove`."""
        return self.get(self.roleOfMoved(source))

    @property
    def inputs(self) -> Inputs:
        return Inputs.referencedBy(self.node)

    @property
    def summary(self) -> dict[str, Any]:
        """What the command line writes to `result.json`. Coordinates are LPS."""
        return json.loads(self.node.GetParameter(SUMMARY))

    @property
    def succeeded(self) -> bool:
        return self.summary["succeeded"]

    @property
    def message(self) -> str:
        """The verdict and, if the images do not match, what to try."""
        return self.summary["message"]

    @property
    def transformNode(self) -> Node:
        """Put the moving scan under it to align it with the fixed scan."""
        return self.get("transform")

    @property
    def inverseNode(self) -> Node:
        """Put the fixed scan under it to align it with the moving scan."""
        return self.get("inverse")

    @property
    def stageNodes(self) -> dict[str, Node]:
        """The whole transform as it stood after each stage."""
        names = [stage["name"] for stage in self.summary["stages"]]
        return {name: node for name in names if (node := self.get(STAGE_PREFIX + name))}

    @property
    def warpedVolumeNode(self) -> Node:
        return self.get("volume")

    @property
    def warpedLabelsNode(self) -> Node:
        """A segmentation or a label map, as the moving labels are."""
        return self.get("segmentation") or self.get("labelMap")

    @property
    def warpedLandmarksNode(self) -> Node:
        return self.get("landmarks")

    @property
    def landmarkTableNode(self) -> Node:
        return self.get("landmarkTable")

    @property
    def errorPlotNode(self) -> Node:
        return self.get("errorPlot")

    @property
    def diceTableNode(self) -> Node:
        return self.get("diceTable")

    @property
    def jacobianNode(self) -> Node:
        """Made by `RegistrationLogic.startJacobian`."""
        return self.get("jacobian")
