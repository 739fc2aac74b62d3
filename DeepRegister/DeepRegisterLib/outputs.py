"""Puts the worker's reply into the scene."""

from typing import Any

import numpy as np

from deepregister.geometry.image import Image

from .i18n import _
from .messages import Chain, Found, Registered, Scan, Segments
from .nodes import Node
from .nodes.hardening import rememberScan
from .nodes.markups import MOVING_COLOR, writeLines, writePoints
from .nodes.segments import isSegmentation, writeSegmentation
from .nodes.tables import fillChart, plotColumn, writeColors, writeTable
from .nodes.transforms import setGuides, setScans, writeChain
from .nodes.volumes import displayOf, isLabelMap, setWindow, windowOf, writeVolume
from .placement import Routes
from .result import STAGE_PREFIX, Result

BEFORE_COLOR, AFTER_COLOR = (0.9, 0.55, 0.1), (0.15, 0.45, 0.85)
IDENTITY_ATTRIBUTES = ("DICOM.instanceUIDs", "Sequences.", "DeepRegister.")
LINE_COLOR = (1.0, 0.9, 0.1)
ERROR_KEYS = ("dx_mm", "dy_mm", "dz_mm", "distance_mm")
JACOBIAN_COLORS = np.array([[0.1, 0.3, 1.0, 1.0], [1.0, 1.0, 1.0, 1.0], [1.0, 0.15, 0.1, 1.0]])
CONSISTENCY_COLORS = np.array([[0.1, 0.3, 1.0, 1.0], [1.0, 0.9, 0.1, 1.0], [1.0, 0.1, 0.1, 1.0]])


def writeTransforms(result: Result, name: str, reply: Registered, routes: Routes) -> None:
    def write(role: str, title: str, found: Found, route: Chain, fixed: Node, moving: Node) -> None:
        node = result.output(role, "vtkMRMLTransformNode", title)
        writeChain(node, found.chain + route)
        setGuides(node, found.guidesMm)
        setScans(node, fixed, moving)
        rememberScan(node, moving)

    fixed, moving = result.inputs.fixed, result.inputs.moving
    write("transform", name, reply.transform, routes.toMoving, fixed, moving)
    for stage, found in reply.stages.items():
        write(STAGE_PREFIX + stage, f"{name}: {stage}", found, routes.toMoving, fixed, moving)
    if reply.inverse is not None:
        title = _("{transform}: inverse").format(transform=name)
        write("inverse", title, reply.inverse, routes.toFixed, moving, fixed)


def writeUncorrected(result: Result, transform: Node) -> None:
    """Keep a copy of the transform that a correction is about to replace."""
    name = _("{transform}: before the correction").format(transform=transform.GetName())
    node = result.output("uncorrected", "vtkMRMLTransformNode", name)
    node.CopyContent(transform)
    node.SetAndObserveTransformNodeID(transform.GetTransformNodeID())
    setScans(node, result.inputs.fixed, result.inputs.moving)
    rememberScan(node, result.inputs.moving)


def writeWarped(result: Result, pattern: str, warped: Scan) -> None:
    """`pattern` makes an output's name from its input's `{name}`."""
    inputs = result.inputs
    writeLike(inputs.moving, result, "volume", pattern.format(name=warped.name), warped.image)
    if warped.labels and (source := inputs.movingLabels):
        role = "segmentation" if isSegmentation(source) else "labelMap"
        name = pattern.format(name=source.GetName())
        node = writeLabels(source, result, role, name, warped.labels)
        if isSegmentation(node):
            displayOf(node).SetVisibility2DFill(False)
    if warped.landmarks and inputs.movingLandmarks:
        name = pattern.format(name=inputs.movingLandmarks.GetName())
        node = result.output("landmarks", "vtkMRMLMarkupsFiducialNode", name)
        writePoints(node, warped.landmarks, MOVING_COLOR)
        node.GetDisplayNode().SetPointLabelsVisibility(not inputs.fixedLandmarks)


def writeLike(source: Node, result: Result, role: str, name: str, image: Image) -> Node:
    """A volume with the kind, colours and units of `source`."""
    className = "vtkMRMLLabelMapVolumeNode" if isLabelMap(source) else "vtkMRMLScalarVolumeNode"
    volume = result.output(role, className, name)
    writeVolume(volume, image)
    copyMeaning(source, volume)
    _copyColors(source, volume)
    if not isLabelMap(source):
        setWindow(volume, *windowOf(source))
        volume.SetVoxelValueQuantity(source.GetVoxelValueQuantity())
        volume.SetVoxelValueUnits(source.GetVoxelValueUnits())
    return volume


def writeLabels(source: Node, result: Result, role: str, name: str, labels: Segments) -> Node:
    """A segmentation or a label map, as `source` is."""
    if not isSegmentation(source):
        return writeLike(source, result, role, name, labels.layers[0])
    node = result.output(role, "vtkMRMLSegmentationNode", name)
    writeSegmentation(node, labels)
    return node


def copyMeaning(source: Node, copy: Node) -> None:
    """Attributes, such as the one by which SlicerRT knows a dose, but not the source's identity."""
    for name in source.GetAttributeNames():
        isOwn = name.startswith(IDENTITY_ATTRIBUTES)
        copy.SetAttribute(name, None if isOwn else source.GetAttribute(name))


def writeLandmarkErrors(result: Result, points: list[dict[str, Any]], pairedMm: np.ndarray) -> None:
    columns: dict[str, Any] = {_("Point"): [point["name"] for point in points]}
    titles = ("dx", "dy", "dz", _("Distance"))
    for state, pattern in (
        ("before", _("{error} before (mm)")),
        ("after", _("{error} after (mm)")),
    ):
        for key, title in zip(ERROR_KEYS, titles, strict=True):
            columns[pattern.format(error=title)] = [round(point[state][key], 3) for point in points]
    table = result.output("landmarkTable", "vtkMRMLTableNode", _("Landmark errors"))
    writeTable(table, columns)

    bars = []
    for role, title, column, color in (
        ("barsBefore", _("Before"), 4, BEFORE_COLOR),
        ("barsAfter", _("After"), 8, AFTER_COLOR),
    ):
        bars.append(result.output(role, "vtkMRMLPlotSeriesNode", title))
        plotColumn(bars[-1], table, 0, column, bars[-1].PlotTypeBar, color)
        bars[-1].SetLabelColumnName(table.GetColumnName(0))
    chart = result.output("errorPlot", "vtkMRMLPlotChartNode", _("Landmark error plot"))
    fillChart(chart, bars, _("Landmark errors"), _("Point"), _("Distance (mm)"))

    fixedMm, movingMm, warpedMm = pairedMm
    for role, title, endsMm in (
        ("linesBefore", _("Error lines before"), movingMm),
        ("linesAfter", _("Error lines after"), warpedMm),
    ):
        lines = result.output(role, "vtkMRMLModelNode", title)
        writeLines(lines, fixedMm, endsMm, LINE_COLOR)
        lines.GetDisplayNode().SetVisibility(role == "linesAfter")
    fade = result.output("lineColors", "vtkMRMLColorTableNode", _("Error line colours"))
    opacities = np.interp(np.linspace(-1, 1, 33), [-1, -0.4, 0.4, 1], [0, 1, 1, 0])
    writeColors(fade, np.column_stack([np.tile(LINE_COLOR, (len(opacities), 1)), opacities]))
    fadeErrorLines(result)


def fadeErrorLines(result: Result) -> None:
    """On a slice, show only the lines near it. A saved scene forgets the table's range."""
    fade, fixed = result.get("lineColors"), result.inputs.fixed
    if not (fade and fixed):
        return
    reachMm = 3 * max(fixed.GetSpacing())
    fade.GetLookupTable().SetRange(-reachMm, reachMm)
    for lines in filter(None, map(result.get, ("linesBefore", "linesAfter"))):
        lines.GetDisplayNode().SetSliceDisplayModeToDistanceEncodedProjection()
        lines.GetDisplayNode().SetAndObserveDistanceEncodedProjectionColorNodeID(fade.GetID())


def writeDice(result: Result, labels: list[dict[str, Any]]) -> None:
    writeTable(
        result.output("diceTable", "vtkMRMLTableNode", _("Segment overlap")),
        {
            _("Segment"): [label["name"] for label in labels],
            _("Dice before"): [round(label["before"]["dice"], 4) for label in labels],
            _("Dice after"): [round(label["after"]["dice"], 4) for label in labels],
        },
    )


def structureColumns(structures: list[dict[str, Any]]) -> dict[str, list[Any]]:
    titles = {
        "name": _("Segment"),
        "jacobian_mean": _("Jacobian mean"),
        "jacobian_min": _("Jacobian least"),
        "jacobian_max": _("Jacobian largest"),
        "fixed_ml": _("Fixed (ml)"),
        "change_ml": _("Change (ml)"),
        "change_percent": _("Change (%)"),
    }
    return {title: [structure[key] for structure in structures] for key, title in titles.items()}


def writeStructures(result: Result, structures: list[dict[str, Any]]) -> None:
    table = result.output("structureTable", "vtkMRMLTableNode", _("Jacobian by segment"))
    writeTable(table, structureColumns(structures))


def writeConsistency(result: Result, distancesMm: Image) -> Node:
    node = result.output("consistency", "vtkMRMLScalarVolumeNode", _("Consistency (mm)"))
    writeVolume(node, distancesMm)
    _setRamp(result, "consistencyColors", _("Consistency colours"), node, CONSISTENCY_COLORS)
    return node


def writeJacobian(result: Result, determinants: Image) -> Node:
    node = result.output("jacobian", "vtkMRMLScalarVolumeNode", _("Jacobian determinant"))
    writeVolume(node, determinants)
    reach = float(np.clip(np.percentile(np.abs(determinants.voxels.ravel()[::7] - 1), 99), 0.1, 1))
    setWindow(node, 1 - round(reach, 1), 1 + round(reach, 1))
    _setRamp(result, "jacobianColors", _("Jacobian colours"), node, JACOBIAN_COLORS)
    return node


def _setRamp(result: Result, role: str, name: str, volume: Node, stops: np.ndarray) -> None:
    colors = result.output(role, "vtkMRMLColorTableNode", name)
    ramp = [np.interp(np.linspace(0, 2, 256), [0, 1, 2], channel) for channel in stops.T]
    writeColors(colors, np.transpose(ramp))
    displayOf(volume).SetAndObserveColorNodeID(colors.GetID())


def _copyColors(source: Node, target: Node) -> None:
    colors = source.GetDisplayNode() and source.GetDisplayNode().GetColorNodeID()
    display = displayOf(target)
    if colors:
        display.SetAndObserveColorNodeID(colors)
