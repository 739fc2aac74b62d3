"""Table, plot and colour table nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from . import Node


def writeTable(node: Node, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Columns are text or numbers. A missing number is None."""
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for title, values in columns.items():
            if any(isinstance(value, str) for value in values):
                column = vtk.vtkStringArray()
                for value in values:
                    column.InsertNextValue(value)
            else:
                column = numpy_to_vtk(np.array(values, float), deep=True)
            column.SetName(title)
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
        node.Modified()


def plotColumn(
    series: Node, table: Node, x: int, y: int, kind: int, color: tuple[float, float, float]
) -> None:
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(table.GetColumnName(x))
    series.SetYColumnName(table.GetColumnName(y))
    series.SetPlotType(kind)
    series.SetMarkerStyle(series.MarkerStyleNone)
    series.SetColor(color)


def fillChart(chart: Node, series: Sequence[Node], title: str, xTitle: str, yTitle: str) -> None:
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        for node in series:
            chart.AddAndObservePlotSeriesNodeID(node.GetID())
        chart.SetTitle(title)
        chart.SetXAxisTitle(xTitle)
        chart.SetYAxisTitle(yTitle)


def writeColors(node: Node, colors: np.ndarray) -> None:
    """Fill a colour table from rows of red, green, blue and opacity."""
    with slicer.util.NodeModify(node):
        node.SetTypeToUser()
        node.SetNumberOfColors(len(colors))
        for index, color in enumerate(colors.tolist()):
            node.SetColor(index, str(index), *color)
