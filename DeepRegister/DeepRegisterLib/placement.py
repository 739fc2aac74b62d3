"""Reads the inputs where the user sees them, and leads the engine's transforms back to them."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepregister.errors import InputError
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

from .i18n import _
from .inputs import Inputs, sideOf
from .messages import Bend, Chain, Found, Pair, Scan, Steering
from .nodes import Node
from .nodes.hardening import isHardenedInto, rememberScan
from .nodes.markups import readBox, readPoints
from .nodes.segments import readMask, readSegments
from .nodes.space import between, chained, linearMatrix, toWorld
from .nodes.transforms import guidesOf, readChain
from .nodes.volumes import gridUnder, isLabelMap, readVolume
from .result import Result

SAME_PLACE_MM = 0.05
SIDES = ("fixed", "moving")


@dataclass(frozen=True)
class Routes:
    """What joins the engine's transforms to the nodes."""

    toMoving: Chain  # from the engine's moving side to the moving scan's own space
    toFixed: Chain  # from the world to the fixed scan's own space, for the inverse


class Placement:
    """A result replaces the moving scan's parent transform, so it ends in the scan's own space.

    The worker gets the moving side in the world if that `parent` is linear. If it deforms, the
    worker gets the scan untransformed, and the parent as a `bend`.

    Nodes that the user has put under the `previous` result of this pair are read where they were
    before, since a new run supersedes that result, and a report describes it. It supersedes
    nothing that is otherwise `inUse`, as an input or as a transform above one.
    """

    def __init__(self, inputs: Inputs, previous: Result | None) -> None:
        self.inputs = inputs
        self._applied = previous and previous.transformNode
        self._isHardened = self._applied and isHardenedInto(self._applied, inputs.moving)
        if self._isHardened:
            self._applied = None
        guides = inputs.movingGuides
        self._areGuidesAttached = bool(
            guides and self._applied and guides.GetParentTransformNode() is self._applied
        )
        self.inUse: set[Node] = set()
        for role, node in inputs.byRole().items():
            isApplied = sideOf(role) == "moving" and node.GetParentTransformNode() is self._applied
            self.inUse |= {node} if isApplied else _withAncestors(node)
        if self._applied in self.inUse:
            self._applied = None
        for node in inputs.alsoMove:
            self.inUse |= _withAncestors(node) - {self._applied}
        self._stored = json.loads(previous.node.GetParameter("Placement")) if previous else {}
        self.parent = inputs.moving.GetParentTransformNode()
        self.drawnOnResult = []  # roles of nodes made on the scan as that result shows it
        if previous and self._applied and self.parent is self._applied:
            self.parent = previous.node.GetNodeReference("movingParent")
            self.inUse |= _withAncestors(self.parent)
            self.drawnOnResult = [
                role
                for role, node in inputs.byRole().items()
                if node is not getattr(previous.inputs, role) or role in self._stored["drawn"]
                if sideOf(role) == "moving" and node.GetParentTransformNode() is not self._applied
            ]
        deforms = linearMatrix(between(self.parent, None)) is None
        self._frame = self.parent if deforms else None

    def image(self, side: str) -> Image:
        return readVolume(getattr(self.inputs, side), self._toEngine(side))

    def pair(self) -> Pair:
        fixed, moving = self.scan("fixed"), self.scan("moving")
        return Pair(fixed, moving, self.bend(moving.image.grid))

    def steering(self, region: Grid) -> Steering:
        """Without the corrections."""
        fixedMask = self._read("fixedMask", readMask, self.inputs.fixed)
        movingMask = self._read("movingMask", readMask, self.inputs.moving)
        return Steering(fixedMask, movingMask, self._initial(region))

    def corrections(self) -> dict[str, Any]:
        """The further fields of `Steering`. Lists of guides that hold no point yet are none."""
        inputs, guides = self.inputs, {}
        if any(
            node and node.GetNumberOfDefinedControlPoints()
            for node in (inputs.fixedGuides, inputs.movingGuides)
        ):
            guides = {f"{side}Guides": self._read(f"{side}Guides", readPoints) for side in SIDES}
        rigid = self._read("keepRigid", readSegments, inputs.fixed, inputs.rigidNames)
        return {"box": inputs.box and readBox(inputs.box), "rigid": rigid, **guides}

    def attach(self, role: str, transform: Node) -> None:
        """Put a moving point list under the result, each point on the anatomy that it marks."""
        node = getattr(self.inputs, role)
        if node.GetParentTransformNode() is not transform:
            node.ApplyTransform(chained(self._toEngine(role), self.engineToMoving()))
            node.SetAndObserveTransformNodeID(transform.GetID())

    def attachDrawn(self, transform: Node, landmarksToo: bool) -> list[Node]:
        """Have the points that were placed on the registered scan follow it when it moves again.

        Returns the lists that belong under the new result.
        """
        wanted = ["movingGuides", *["movingLandmarks"] * landmarksToo]
        roles = [role for role in wanted if role in self.drawnOnResult]
        for role in roles:
            self.attach(role, transform)
            self.drawnOnResult.remove(role)
        return [
            getattr(self.inputs, role)
            for role in roles + ["movingGuides"] * self._areGuidesAttached
        ]

    def scan(self, side: str) -> Scan:
        volume = getattr(self.inputs, side)
        return Scan(
            volume.GetName(),
            self.image(side),
            self._read(f"{side}Landmarks", readPoints),
            self._read(f"{side}Labels", readSegments, volume),
            isLabelMap=isLabelMap(volume),
        )

    def bend(self, moving: Grid) -> Bend | None:
        if self._frame is None:
            return None
        grid = gridUnder(moving, between(self._frame, None))
        return Bend(readChain(between(None, self._frame), grid), grid)

    def found(self, node: Node, region: Grid) -> Found:
        return Found(self.forEngine(node, region), guidesOf(node))

    def followerToEngine(self, node: Node) -> Any:
        """A follower may also hang from the result by a transform of its own, as a PET does."""
        parent = node.GetParentTransformNode()
        if self._applied in _withAncestors(parent):
            return chained(between(parent, self._applied), between(self.parent, self._frame))
        return between(parent, self._frame)

    def engineToMoving(self) -> Any:
        return between(self._frame, self.parent)

    def forEngine(self, node: Node | None, region: Grid) -> Chain:
        """The transform that the moving scan would have under `node`, as the engine sees it."""
        return readChain(chained(between(None, node), between(self.parent, self._frame)), region)

    def routes(self, fixed: Grid, inverse: bool) -> Routes:
        toFixed = between(None, self.inputs.fixed.GetParentTransformNode() if inverse else None)
        return Routes(readChain(self.engineToMoving(), fixed), readChain(toFixed, fixed))

    def notes(self) -> list[str]:
        """Warn of a likely slip: a scan under a transform, and its landmarks or labels not."""
        message = _('"{name}" is not under the same transform as "{scan}"; it was used as shown.')
        parents = {"fixed": self.inputs.fixed.GetParentTransformNode(), "moving": self.parent}
        strays = [
            (node, getattr(self.inputs, side))
            for side, parent in parents.items()
            for role, node in self.inputs.byRole().items()
            if sideOf(role) == side
            and role != "box"
            and node.GetParentTransformNode() is not parent
            and not self._followsResult(role)
        ]
        strays += [
            (node, self.inputs.moving)
            for node in self.inputs.alsoMove
            if self.parent and not {self.parent, self._applied} & _withAncestors(node)
        ]
        notes = [message.format(name=node.GetName(), scan=scan.GetName()) for node, scan in strays]
        if (start := self.inputs.initialTransform) and isHardenedInto(start, self.inputs.moving):
            message = _('"{name}" is already hardened into the scan, so it was not applied again.')
            notes.append(message.format(name=start.GetName()))
        return notes

    def store(self, result: Result, fixed: Grid, moving: Grid) -> None:
        result.node.SetNodeReferenceID("movingParent", self.parent and self.parent.GetID())
        state = {"drawn": self.drawnOnResult, "corners": _corners(fixed, moving).tolist()}
        result.node.SetParameter("Placement", json.dumps(state))

    def checkUnmoved(self) -> None:
        """Raise `InputError` if the previous result no longer fits the scans."""
        corners = _corners(self.image("fixed").grid, self.image("moving").grid)
        if self._isHardened or not np.allclose(corners, self._stored["corners"], 0, SAME_PLACE_MM):
            raise InputError(_("A scan has been moved or hardened since this result; run again."))

    def _initial(self, region: Grid) -> Found | None:
        start = self.inputs.initialTransform
        if start is None:
            return None
        if isHardenedInto(start, self.inputs.moving):
            return Found([np.eye(4), *self.forEngine(None, region)], guidesOf(start))
        rememberScan(start, self.inputs.moving)
        return self.found(start, region)

    def _read(self, role: str, reader: Any, *more: Any) -> Any:
        node = getattr(self.inputs, role)
        return None if node is None else reader(node, self._toEngine(role), *more)

    def _followsResult(self, role: str) -> bool:
        parent = getattr(self.inputs, role).GetParentTransformNode()
        isUnder = parent is not None and parent is self._applied
        isAttached = role == "movingGuides" and self._areGuidesAttached
        return sideOf(role) == "moving" and (isUnder or isAttached or role in self.drawnOnResult)

    def _toEngine(self, role: str) -> Any:
        node = getattr(self.inputs, role)
        if sideOf(role) == "fixed":
            return toWorld(node)
        if role == "movingGuides" and self._areGuidesAttached:  # even if that result is in use
            return between(self.parent, self._frame)
        parent = node.GetParentTransformNode()
        if self._followsResult(role):
            return chained(between(parent, self._applied), between(self.parent, self._frame))
        return between(parent, self._frame)


def _withAncestors(node: Node | None) -> set[Node]:
    return set() if node is None else {node} | _withAncestors(node.GetParentTransformNode())


def _corners(*grids: Grid) -> np.ndarray:
    """Sorted, because Slicer turns a left-handed volume's axes round when it loads it."""
    return np.array([np.sort(grid.corners_mm, axis=0) for grid in grids])
