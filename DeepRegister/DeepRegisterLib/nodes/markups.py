"""Point lists, and lines between points."""

from typing import Any

import numpy as np
import slicer
import vtk

from deepregister.errors import InputError
from deepregister.geometry.box import Box

from ..i18n import _
from ..messages import Points
from . import Node
from .space import FLIP, flipped, mapPoints, toWorld, vtkPointsOf
from .volumes import displayOf

Color = tuple[float, float, float]
FIXED_COLOR: Color = (0.2, 1.0, 0.3)
MOVING_COLOR: Color = (1.0, 0.35, 1.0)


def readPoints(node: Node, placing: Any = None) -> Points:
    indices = range(node.GetNumberOfControlPoints())
    local = flipped(slicer.util.arrayFromMarkupsControlPoints(node))
    positions = mapPoints(placing or toWorld(node), local)
    statuses = np.array([node.GetNthControlPointPositionStatus(index) for index in indices])
    positions[statuses != node.PositionDefined] = np.nan
    return Points([node.GetNthControlPointLabel(index) for index in indices], positions)


def readBox(node: Node) -> Box:
    """A Markups ROI, where the user sees it."""
    if node.GetInsideOut():
        message = _('"{name}" is turned inside out; use a mask to leave a part out.')
        raise InputError(message.format(name=node.GetName()))
    toWorldLps = FLIP @ slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    scales = np.linalg.norm(toWorldLps[:3, :3], axis=0)
    return Box(toWorldLps[:3, 3], scales * node.GetSize(), toWorldLps[:3, :3] / scales)


def writePoints(node: Node, points: Points, color: Color) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for name, position in zip(points.names, flipped(points.positionsMm), strict=True):
            index = node.AddControlPoint(vtk.vtkVector3d(*np.nan_to_num(position)), name)
            if np.isnan(position).any():  # it keeps its row, so that the order still pairs
                node.UnsetNthControlPointPosition(index)
        node.SetLocked(True)
    display = displayOf(node)
    display.SetSelectedColor(color)
    display.SetGlyphScale(2)
    display.SetTextScale(2.5)


def writeLines(node: Node, startsMm: np.ndarray, endsMm: np.ndarray, color: Color) -> None:
    """Make a model node show straight lines, in 3D and projected onto the slices."""
    lines = vtk.vtkCellArray()
    for index in range(len(startsMm)):
        lines.InsertNextCell(2, (2 * index, 2 * index + 1))
    data = vtk.vtkPolyData()
    data.SetPoints(vtkPointsOf(np.stack([startsMm, endsMm], axis=1)))
    data.SetLines(lines)
    node.SetAndObservePolyData(data)
    display = displayOf(node)
    display.SetColor(color)
    display.SetLighting(False)
    display.SetLineWidth(3)
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(2)
    display.SetSliceDisplayModeToProjection()
