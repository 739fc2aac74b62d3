"""Rigid alignment from any pose, with a drawing of how it was found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import vtk

from deepregister.errors import InputError
from deepregister.geometry.grid import apply_matrix

from .i18n import _
from .jobs import Job
from .messages import Points
from .nodes import Node
from .nodes.markups import Color, writeLines, writePoints
from .nodes.space import FLIP
from .registration import RegistrationLogic
from .result import Result

REFINEMENTS = ("none", "icp", "mutual_information")
FIXED_COLOR, MOVING_COLOR = (0.0, 0.6, 1.0), (1.0, 0.8, 0.0)  # they stand out on the overlay
AXIS_REACH = 1.1  # from the middle, in distances between the two cluster centres


@dataclass(frozen=True)
class Motion:
    """How the moving scan was turned about the fixed scan's centroid, and shifted, in RAS."""

    anglesDeg: tuple[float, ...]  # about R, A and S; A is applied first, then R, then S
    totalDeg: float
    shiftMm: tuple[float, ...]


class AlignmentLogic(RegistrationLogic):
    """Everything that the FCMInit panel computes. Its outputs are apart from DeepRegister's."""

    kind = "Alignment"

    def align(
        self, fixed: Node, moving: Node, refinement: str = "mutual_information", **options: Any
    ) -> Result:
        """`startAlignment`, and wait for the result."""
        return self.startAlignment(fixed, moving, refinement, **options).wait()

    def startAlignment(
        self, fixed: Node, moving: Node, refinement: str = "mutual_information", **options: Any
    ) -> Job[Result]:
        if refinement not in REFINEMENTS:
            raise InputError(f"refinement is {refinement!r}; choose from {', '.join(REFINEMENTS)}")
        if refinement == "none":
            return self.start(fixed, moving, until="fcm", **options)
        return self.start(fixed, moving, until="rigid", rigid_method=refinement, **options)

    @staticmethod
    def motionOf(result: Result) -> Motion | None:
        """None if there was no search, as under an initial transform."""
        summary = result.summary
        if summary["fcm"] is None:
            return None
        fixedToMoving = np.array(summary["affine_lps"])
        centroid = np.array(summary["fcm"]["fixed"]["centroid_mm"])
        shift = FLIP[:3, :3] @ (centroid - apply_matrix(fixedToMoving, centroid))
        turn = vtk.vtkTransform()
        turn.SetMatrix((FLIP @ np.linalg.inv(fixedToMoving) @ FLIP).ravel())
        angle = turn.GetOrientationWXYZ()[0]
        return Motion(turn.GetOrientation(), min(angle, 360 - angle), tuple(shift.tolist()))

    def _names(self) -> tuple[str, str]:
        return _("{moving} to {fixed} (FCMInit)"), _("{name} aligned")

    def _writeMore(self, result: Result) -> None:
        summary = result.summary
        if (fcm := summary["fcm"]) is None:
            return
        toFixed, same = np.linalg.inv(summary["affine_lps"]), np.eye(4)
        _draw(result, "Fixed", _("Fixed"), fcm["fixed"], same, FIXED_COLOR)
        _draw(result, "Before", _("Moving"), fcm["moving"], same, MOVING_COLOR)
        _draw(result, "After", _("Aligned"), fcm["moving"], toFixed, MOVING_COLOR)


def _draw(
    result: Result, role: str, title: str, pose: dict[str, Any], matrix: np.ndarray, color: Color
) -> None:
    centers = apply_matrix(matrix, pose["centers_mm"])  # (axes, 2, 3)
    positions = np.vstack([apply_matrix(matrix, pose["centroid_mm"]), centers.reshape(-1, 3)])
    names = [_("Centroid"), *("1a", "1b", "2a", "2b")[: len(positions) - 1]]
    name = _("{scan} centroid and cluster centres").format(scan=title)
    points = result.output(f"centers{role}", "vtkMRMLMarkupsFiducialNode", name)
    writePoints(points, Points(names, positions), color)
    display = points.GetDisplayNode()
    display.SetSliceProjection(True)
    display.SetSliceProjectionUseFiducialColor(True)
    display.SetSliceProjectionOpacity(1)
    display.SetPointLabelsVisibility(False)
    display.SetGlyphScale(3)

    middles, reach = centers.mean(axis=1), AXIS_REACH * (centers[:, 1] - centers[:, 0])
    axes = result.output(f"axes{role}", "vtkMRMLModelNode", _("{scan} axes").format(scan=title))
    writeLines(axes, middles - reach, middles + reach, color)
    for node in (points, axes):
        node.GetDisplayNode().SetVisibility(role != "Before")
