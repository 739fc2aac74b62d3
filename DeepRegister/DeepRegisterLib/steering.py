"""Makes the box and the guides with which a user corrects a result."""

from dataclasses import replace

import numpy as np
import slicer

from deepregister.errors import InputError

from .i18n import _
from .nodes import Node, Scene, nodesOf
from .nodes.markups import FIXED_COLOR, MOVING_COLOR
from .nodes.volumes import displayOf
from .placement import Placement
from .result import Result
from .views import ResultViews

BOX_SHARE = 0.3  # of the scan's longest side


def addBox(fixed: Node) -> Node:
    """A box around the point where the slices meet, or else in the middle of the scan."""
    scene, bounds = fixed.GetScene(), np.zeros(6)
    fixed.GetRASBounds(bounds)
    low, high = bounds[::2], bounds[1::2]
    center = _slicesMeeting(scene, (low + high) / 2)
    box = scene.AddNewNodeByClass("vtkMRMLMarkupsROINode", scene.GenerateUniqueName(_("Box")))
    box.SetCenter(np.clip(center, low, high).tolist())
    box.SetSize([BOX_SHARE * float((high - low).max())] * 3)
    display = displayOf(box)
    display.SetHandlesInteractive(True)
    display.SetFillVisibility(False)
    display.SetPropertiesLabelVisibility(False)
    return box


def addGuideLists(scene: Scene) -> tuple[Node, Node]:
    """Empty lists for the fixed and for the moving guides."""

    def add(name: str, color: tuple[float, float, float]) -> Node:
        node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(name))
        display = displayOf(node)
        display.SetSelectedColor(color)
        display.SetGlyphType(display.CrossDot2D)
        return node

    return add(_("Fixed guides"), FIXED_COLOR), add(_("Moving guides"), MOVING_COLOR)


def placeGuide(result: Result, side: str, fixedGuides: Node, movingGuides: Node) -> int:
    """Show that side's scan, and let the next click place its guide. Returns the point's index.

    It is the first point that awaits its place, or else one of a new pair. The moving guides go
    under the result, so they stay on their anatomy when a correction moves it.
    """
    inputs = replace(result.inputs, fixedGuides=fixedGuides, movingGuides=movingGuides)
    inputs.check()
    if result.transformNode is None:
        raise InputError(_("A part of this result was deleted; register again."))
    placement = Placement(inputs, result)
    placement.checkUnmoved()
    placement.attach("movingGuides", result.transformNode)
    if not fixedGuides.GetNumberOfControlPoints():
        fixedGuides.SetAndObserveTransformNodeID(inputs.fixed.GetTransformNodeID())
    ResultViews(result).showAlone(side)
    for node in (fixedGuides, movingGuides):
        displayOf(node).SetVisibility(True)

    guides = fixedGuides if side == "fixed" else movingGuides
    count = guides.GetNumberOfControlPoints()
    statuses = map(guides.GetNthControlPointPositionStatus, range(count))
    index = next(
        (n for n, status in enumerate(statuses) if status != guides.PositionDefined), count
    )
    if index == count:
        _addUnplacedPair(fixedGuides, movingGuides)
    guides.SetLocked(False)
    guides.SetControlPointPlacementStartIndex(index)
    markups = slicer.modules.markups.logic()
    markups.SetActiveList(guides)
    markups.StartPlaceMode(False)
    return index


def _addUnplacedPair(*lists: Node) -> None:
    """Both points get one name, by which they pair up whatever is deleted later."""
    count = lists[0].GetNumberOfControlPoints()
    taken = {node.GetNthControlPointLabel(index) for node in lists for index in range(count)}
    name = next(name for n in range(1, len(taken) + 2) if (name := f"G{n}") not in taken)
    for node in lists:
        node.UnsetNthControlPointPosition(node.AddControlPoint([0, 0, 0], name))


def _slicesMeeting(scene: Scene, near: np.ndarray) -> np.ndarray:
    """The point nearest to all slice planes and, along a direction that they leave open, `near`."""
    views = nodesOf(scene, "vtkMRMLSliceNode")
    planes = np.array([slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()) for view in views])
    normals, origins = planes[:, :3, 2], planes[:, :3, 3]
    heights = ((origins - near) * normals).sum(axis=1)
    return near + np.linalg.lstsq(normals, heights, rcond=0.1)[0]
