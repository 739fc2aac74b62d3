"""The registration of a 4D scan as it stands in the scene."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from deepregister.errors import InputError

from .i18n import _
from .messages import Chain, Followed, Segments
from .nodes import Node, Scene
from .nodes.markups import Color
from .nodes.segments import writeSegmentation
from .nodes.sequences import (
    SEQUENCE,
    browserOf,
    copyIndex,
    fillSequence,
    indexValuesOf,
    proxyOf,
    showFrame,
)
from .nodes.tables import fillChart, plotColumn, writeTable
from .nodes.transforms import writeChain
from .nodes.volumes import displayOf
from .record import SEQUENCE_KIND, Run, recordNodes
from .views import setLayers

PLAYED_ROLES = ("transforms", "inverses", "contours")
PROXY_SUFFIX = "Proxy"
TRANSFORM, SEGMENTATION = "vtkMRMLTransformNode", "vtkMRMLSegmentationNode"


class SequenceResult(Run):
    """The nodes and the numbers of the latest run on one sequence. What was not made is None.

    A sequence node holds all frames. Its proxy is an ordinary node that shows the present one.
    """

    @classmethod
    def find(cls, scene: Scene, sequence: Node) -> "SequenceResult | None":
        for result in map(cls, recordNodes(scene)):
            if result.kind == SEQUENCE_KIND and sequence and result.sequence is sequence:
                return result
        return None

    @property
    def sequence(self) -> Node:
        return self.node.GetNodeReference("sequence")

    @property
    def transformsNode(self) -> Node:
        """The sequence of transforms that each lay their frame on the reference."""
        return self.get("transforms")

    @property
    def transformNode(self) -> Node:
        """Its proxy. The scan, put under it, holds still as it plays."""
        return self.get("transforms" + PROXY_SUFFIX)

    @property
    def inverseNode(self) -> Node:
        """What is on the reference, put under this proxy, moves with the frames."""
        return self.get("inverses" + PROXY_SUFFIX)

    @property
    def contoursNode(self) -> Node:
        """The sequence of segmentations, one on each frame."""
        return self.get("contours")

    @property
    def segmentationNode(self) -> Node:
        """Its proxy."""
        return self.get("contours" + PROXY_SUFFIX)

    @property
    def unionNode(self) -> Node:
        """Everywhere that each structure has been: its internal target volume."""
        return self.get("union")

    @property
    def motionTableNode(self) -> Node:
        return self.get("motionTable")

    @property
    def motionPlotNode(self) -> Node:
        return self.get("motionPlot")

    @property
    def volumePlotNode(self) -> Node:
        return self.get("volumePlot")

    @property
    def isHeldStill(self) -> bool:
        scan = proxyOf(self.sequence)
        return (
            bool(scan and self.transformNode)
            and scan.GetParentTransformNode() is self.transformNode
        )

    def spaceOf(self, node: Node | None) -> Node | None:
        """The transform above a node, not counting one of this result's own."""
        parent = node and node.GetParentTransformNode()
        return self.spaceOf(parent) if parent in self.outputs().values() else parent

    def show(self) -> None:
        """Show the reference frame, with the moving contours in the place of the given ones."""
        showFrame(self.sequence, self.summary["reference"])
        setLayers(proxyOf(self.sequence))
        source = self.node.GetNodeReference("contours")
        for node, isShown in (
            (source, False),
            (self.segmentationNode, True),
            (self.unionNode, True),
        ):
            if node and node.GetDisplayNode():
                node.GetDisplayNode().SetVisibility(isShown)

    def holdStill(self, isStill: bool = True) -> None:
        """Put the scan and its contours under the transforms. What still moves is not matched."""
        if self.transformNode is None:
            raise InputError(_("A part of this result was deleted; register again."))
        parent = self.transformNode if isStill else self.spaceOf(self.transformNode)
        for node in filter(None, (proxyOf(self.sequence), self.segmentationNode)):
            node.SetAndObserveTransformNodeID(parent and parent.GetID())

    def write(self, reply: Followed, inverse: bool) -> None:
        """Make or update the outputs, in the space of the scan."""
        scan, name = proxyOf(self.sequence), self.sequence.GetName()
        space, wasStill = self.spaceOf(scan), self.isHeldStill

        def writeInverse(node: Node, chain: Chain) -> None:
            writeChain(node, chain)
            node.Inverse()

        def writeContours(node: Node, labels: Segments) -> None:
            writeSegmentation(node, labels, scan)

        title = _("{name} to its reference").format(name=name)
        placed = [self._play("transforms", title, TRANSFORM, writeChain, reply.transforms)]
        if inverse:
            title = _("{name} from its reference").format(name=name)
            placed.append(self._play("inverses", title, TRANSFORM, writeInverse, reply.transforms))
        if reply.union:
            title = _("{name} contours").format(name=name)
            placed.append(
                self._play("contours", title, SEGMENTATION, writeContours, reply.contours)
            )
            placed.append(self._writeUnion(reply.union, scan))
            self._writeMotion(reply.summary)
        for node in placed:
            node.SetAndObserveTransformNodeID(space and space.GetID())
        for role in PLAYED_ROLES:
            if (stale := self.get(role)) and role not in self._written:
                browserOf(self.sequence).RemoveSynchronizedSequenceNode(stale.GetID())
        self.removeUnwritten()
        if wasStill:
            self.holdStill()

    def _play(self, role: str, name: str, className: str, write: Any, contents: list[Any]) -> Node:
        """Add a sequence to the scan's browser, and return its proxy."""
        browser = browserOf(self.sequence)
        sequence = self.output(role, SEQUENCE, _("{name} (all frames)").format(name=name))
        proxy = self.output(role + PROXY_SUFFIX, className, name)
        if browser.IsSynchronizedSequenceNode(sequence):
            browser.RemoveSynchronizedSequenceNode(sequence.GetID())
        copyIndex(self.sequence, sequence)
        fillSequence(sequence, indexValuesOf(self.sequence), className, write, contents)
        with slicer.util.NodeModify(browser):
            browser.AddProxyNode(proxy, sequence, False)
            browser.SetOverwriteProxyName(sequence, False)
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
        if className == SEGMENTATION:
            browser.SetSaveChanges(sequence, True)  # or an edit would vanish with its frame
            displayOf(proxy).SetOpacity2DFill(0.3)
        return proxy

    def _writeUnion(self, union: Segments, scan: Node) -> Node:
        pattern = _("{name} ITV")
        node = self.output("union", SEGMENTATION, pattern.format(name=self.sequence.GetName()))
        segments = [
            replace(segment, name=pattern.format(name=segment.name or segment.value))
            for segment in union.segments
        ]
        writeSegmentation(node, replace(union, segments=segments), scan)
        displayOf(node).SetVisibility2DFill(False)
        return node

    def _writeMotion(self, summary: dict[str, Any]) -> None:
        """One row for each frame, and a group of columns for each structure."""
        values = indexValuesOf(self.sequence)
        columns: dict[str, Any] = {_("Frame"): range(len(values)), _("Index value"): values}
        lines: dict[str, tuple[Color, int]] = {}
        for structure in summary["structures"]:
            name, centroidsMm = structure["name"], np.array(structure["centroids_mm"])
            while name in lines:  # a plot finds its column by the title
                name += "'"
            lines[name] = tuple(structure["color"]), len(columns)
            shiftsMm = centroidsMm - centroidsMm[summary["reference"]]
            for title, column in (
                (_("shift (mm)"), np.linalg.norm(shiftsMm, axis=1)),
                (_("volume (ml)"), structure["volumes_ml"]),
                *zip(("dx (mm)", "dy (mm)", "dz (mm)"), shiftsMm.T, strict=True),
            ):
                columns[f"{name}: {title}"] = np.round(column, 3) + 0  # + 0 clears -0.0
        title = _("{name} motion").format(name=self.sequence.GetName())
        writeTable(self.output("motionTable", "vtkMRMLTableNode", title), columns)
        self._plot("motion", _("Centroid motion"), _("Shift from the reference (mm)"), lines, 0)
        self._plot("volume", _("Structure volumes"), _("Volume (ml)"), lines, 1)

    def _plot(
        self, role: str, title: str, yTitle: str, lines: dict[str, tuple[Color, int]], offset: int
    ) -> None:
        """`lines` has each structure's colour and first column; `offset` counts from that."""
        series = []
        for number, (name, (color, first)) in enumerate(lines.items()):
            node = self.output(f"{role}Line{number}", "vtkMRMLPlotSeriesNode", name)
            node.SetName(name)  # the legend shows it
            plotColumn(node, self.motionTableNode, 0, first + offset, node.PlotTypeScatter, color)
            series.append(node)
        chart = self.output(f"{role}Plot", "vtkMRMLPlotChartNode", title)
        fillChart(chart, series, title, _("Frame"), yTitle)
