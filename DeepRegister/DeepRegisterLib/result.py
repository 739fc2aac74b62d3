"""A registration as it stands in the scene."""

import itertools
from typing import Any

from deepregister.evaluation.checks import run_checks
from deepregister.files.presets import with_values
from deepregister.settings import Review

from .inputs import Inputs
from .nodes import Node, Scene
from .record import KIND_ATTRIBUTE, SEQUENCE_KIND, SUMMARY, Run, recordNodes

STAGE_PREFIX, MOVED_PREFIX = "stage_", "moved_"
SOURCE_ROLE = "DeepRegister.MovedFrom"


class Result(Run):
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

    def store(self, inputs: Inputs, summary: dict[str, Any]) -> None:
        inputs.referTo(self.node)
        self.summary = summary

    def checks(self, review: Review | None = None, **tolerances: float) -> list[dict[str, Any]]:
        """Each measure's `name`, `value`, `limit` and `unit`, and whether it has `passed`.

        The tolerances are `mean_tolerance_mm` and `max_tolerance_mm`.
        """
        return run_checks(self.summary, with_values(review or Review(), tolerances))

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
    def structureTableNode(self) -> Node:
        """The Jacobian and the change of volume of each segment."""
        return self.get("structureTable")

    @property
    def uncorrectedNode(self) -> Node:
        """The transform as it was before the latest run, if that was a correction."""
        return self.get("uncorrected")

    @property
    def consistencyNode(self) -> Node:
        """Made by `RegistrationLogic.startConsistency`."""
        return self.get("consistency")

    @property
    def jacobianNode(self) -> Node:
        """Made by `RegistrationLogic.startJacobian`."""
        return self.get("jacobian")
