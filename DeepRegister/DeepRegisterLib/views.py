"""Ways to look at a result in the slice views. No input's voxels or colours are changed."""

import numpy as np
import slicer
import vtk

from deepregister.errors import InputError
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.settings import Review

from .i18n import _
from .nodes import Node, nodesOf
from .nodes.space import between, chained, flipped, mapPoints
from .nodes.volumes import displayOf, readVolume, resliced, setWindow, windowOf, writeVolume
from .outputs import fadeErrorLines, writeLike
from .placement import Placement
from .record import Record
from .result import Result

COMPARISONS = ("blend", "overlay", "checkerboard", "flicker")
DEFORMATIONS = ("grid", "arrows", "jacobian", "consistency")
SQUARES = 7  # odd, so that the middle slice does not lie between two layers of squares
GRID_LINES = 20
LEGEND_ATTRIBUTE = "DeepRegister.MapLegend"
DISPLACEMENT_COLORS = ((0.0, 0.6, 1.0), (0.85, 0.2, 0.9), (1.0, 0.5, 0.0))
BEFORE_ROLES = ("linesBefore", "centersBefore", "axesBefore")
AFTER_ROLES = ("linesAfter", "centersAfter", "axesAfter", "landmarks", "segmentation")
FIXED_ROLES = ("centersFixed", "axesFixed")


class ResultViews:
    """
    >>> ResultViews(result).show("checkerboard", before=True)
    """

    def __init__(self, result: Result, review: Review | None = None) -> None:
        """The consistency map's colours follow the tolerances of `review`."""
        self.result, self._review = result, review or Review()
        self._scene = result.node.GetScene()

    def show(self, view: str = "overlay", before: bool = False) -> None:
        """`view` is one of `COMPARISONS`, or one of `DEFORMATIONS`, which have no before."""
        if view not in COMPARISONS + DEFORMATIONS:
            raise InputError(
                f"view is {view!r}; choose from {', '.join(COMPARISONS + DEFORMATIONS)}"
            )
        result, inputs = self.result, self.result.inputs
        before = before and view in COMPARISONS
        fixed, moving = inputs.fixed, result.warpedVolumeNode
        if not (fixed and (before or moving) and inputs.moving and result.transformNode):
            raise InputError(_("A part of this result was deleted; register again."))
        if view in ("jacobian", "consistency") and not result.get(view):
            raise InputError(f"call RegistrationLogic.start{view.title()}(result).wait() first")
        if before:
            moving = self._movingAsItWas()
        self._showCompanions(before)
        if view in ("overlay", "checkerboard"):
            setLayers(putComparison(self.result, view, fixed, moving))
        elif view in ("blend", "flicker"):
            setLayers(fixed, moving, 0.5 if view == "blend" else 1)
        elif view == "jacobian":
            self._showMap(result.jacobianNode, _("Volume ratio"), "%.2f")
        elif view == "consistency":
            self._showConsistency(result.consistencyNode)
        else:
            setLayers(moving)
            self._showTransform(view)

    def showAlone(self, side: str) -> None:
        """The fixed scan, or the moving one as it is registered, with nothing over it."""
        volume = self.result.inputs.fixed if side == "fixed" else self.result.warpedVolumeNode
        if volume is None:
            raise InputError(_("A part of this result was deleted; register again."))
        self._showCompanions(before=False)
        setLayers(volume)

    def flick(self) -> None:
        """Swap between the two scans of the flicker view."""
        for layers in nodesOf(self._scene, "vtkMRMLSliceCompositeNode"):
            layers.SetForegroundOpacity(1 if layers.GetForegroundOpacity() < 0.5 else 0)

    def jumpToLandmark(self, row: int) -> None:
        """Centre the slice views on the fixed point of that row of the landmark table."""
        lines = self.result.get("linesAfter")
        if lines is None:
            raise InputError(_("A part of this result was deleted; register again."))
        self._jumpTo(*lines.GetPolyData().GetPoint(2 * row))

    def jumpToCentroid(self) -> None:
        if fcm := self.result.summary["fcm"]:
            self._jumpTo(*flipped(fcm["fixed"]["centroid_mm"]).tolist())

    def _jumpTo(self, *ras: float) -> None:
        for view in nodesOf(self._scene, "vtkMRMLSliceNode"):
            view.JumpSliceByCentering(*ras)

    def _showMap(self, volume: Node, title: str, numberFormat: str) -> None:
        setLayers(self.result.inputs.fixed, volume, 0.6)
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volume)
        legend.SetTitleText(title)
        legend.SetLabelFormat(numberFormat)
        legend.SetAttribute(LEGEND_ATTRIBUTE, "1")
        legend.SetVisibility(True)

    def _showConsistency(self, volume: Node) -> None:
        """Clear where the two directions agree well, and red from the largest tolerance on."""
        setWindow(volume, 0, self._review.max_tolerance_mm)
        display = volume.GetDisplayNode()
        display.SetThreshold(self._review.mean_tolerance_mm / 2, float(np.finfo(np.float32).max))
        display.SetApplyThreshold(True)
        self._showMap(volume, _("mm"), "%.1f")

    def _showCompanions(self, before: bool) -> None:
        """Show the points, lines and outlines of this state, and none of another result."""
        inputs, shown = self.result.inputs, FIXED_ROLES + (BEFORE_ROLES if before else AFTER_ROLES)
        visible = {
            result.get(role): result.node is self.result.node and role in shown
            for result in Result.all(self._scene)
            for role in ("transform", *FIXED_ROLES, *BEFORE_ROLES, *AFTER_ROLES)
        }
        visible |= {self.result.moved(node): not before for node in inputs.alsoMove}
        for node in filter(None, (inputs.movingLandmarks, inputs.movingLabels, *inputs.alsoMove)):
            visible[node] = before and not _isUnder(node, self.result)
        visible[inputs.movingGuides] = before != _isUnder(inputs.movingGuides, self.result)
        visible |= {inputs.fixedLandmarks: True, inputs.fixedLabels: True}
        for node, isVisible in visible.items():
            if node and node.GetDisplayNode() and not node.IsA("vtkMRMLVolumeNode"):
                node.GetDisplayNode().SetVisibility(isVisible)
        fadeErrorLines(self.result)

    def _movingAsItWas(self) -> Node:
        """The moving scan, or a copy in its old place if the user has put it under the result."""
        moving = self.result.inputs.moving
        placement = Placement(self.result.inputs, self.result)
        placement.checkUnmoved()
        parent = placement.parent
        if parent is moving.GetParentTransformNode():
            return moving
        name = _("{name} before").format(name=moving.GetName())
        copy = writeLike(moving, self.result, "before", name, readVolume(moving, chained()))
        copy.SetAndObserveTransformNodeID(parent and parent.GetID())
        return copy

    def _showTransform(self, view: str) -> None:
        fixed = self.result.inputs.fixed
        sizeMm = max(np.multiply(fixed.GetSpacing(), fixed.GetImageData().GetDimensions()))
        spacingMm = float(sizeMm) / GRID_LINES
        node = self.result.transformNode
        points = readVolume(fixed).grid.resized((6, 6, 6)).points_mm()
        lengthsMm = np.linalg.norm(mapPoints(between(None, node), points) - points, axis=-1)
        colors = vtk.vtkColorTransferFunction()  # Slicer's own is all red from 10 mm on
        stopsMm = np.linspace(lengthsMm.min(), lengthsMm.max() + 1, len(DISPLACEMENT_COLORS))
        for stopMm, color in zip(stopsMm.tolist(), DISPLACEMENT_COLORS, strict=True):
            colors.AddRGBPoint(stopMm, *color)
        display = displayOf(node)
        with slicer.util.NodeModify(display):
            mode = display.VIS_MODE_GRID if view == "grid" else display.VIS_MODE_GLYPH
            display.SetVisualizationMode(mode)
            display.SetAndObserveRegionNode(fixed)
            display.SetGridSpacingMm(spacingMm)
            display.SetGridResolutionMm(spacingMm / 4)
            display.SetGridLineDiameterMm(spacingMm / 20)
            display.SetGlyphSpacingMm(spacingMm)
            display.SetGlyphDisplayRangeMaxMm(10 * float(sizeMm))
            display.SetColorMap(colors)
            display.SetVisibility2D(True)
            display.SetVisibility3D(False)
            display.SetVisibility(True)


def putComparison(record: Record, view: str, fixedNode: Node, movingNode: Node) -> Node:
    """Both scans in one colour volume, each with the window that the user has set."""
    fixed, moving = _asShown(fixedNode), _asShown(movingNode)
    if not moving.grid.matches(fixed.grid):
        moving = resliced(moving, fixed.grid)
    if view == "overlay":
        channels = [moving.voxels, fixed.voxels, moving.voxels]
    else:
        channels = [np.where(_squares(fixed.grid), moving.voxels, fixed.voxels)] * 3
    node = record.output("comparison", "vtkMRMLVectorVolumeNode", _("Fixed and moving"))
    writeVolume(node, Image(np.stack(channels, axis=-1), fixed.grid))
    node.SetVoxelVectorType(node.VoxelVectorTypeColorRGB)
    setWindow(node, 0, 255)
    return node


def setLayers(background: Node, foreground: Node = None, opacity: float = 0) -> None:
    """Show these volumes, and no label map, in every slice view."""
    for node in filter(None, (background, foreground)):
        displayOf(node)
    for legend in nodesOf(background.GetScene(), "vtkMRMLColorLegendDisplayNode"):
        if legend.GetAttribute(LEGEND_ATTRIBUTE):
            legend.SetVisibility(False)
    for layers in nodesOf(background.GetScene(), "vtkMRMLSliceCompositeNode"):
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(background.GetID())
            layers.SetForegroundVolumeID(foreground and foreground.GetID())
            layers.SetForegroundOpacity(opacity)
            layers.SetLabelVolumeID(None)


def _isUnder(node: Node | None, result: Result) -> bool:
    return node is not None and node.GetParentTransformNode() is result.transformNode


def _asShown(node: Node) -> Image:
    image, (low, high) = readVolume(node), windowOf(node)
    values = np.subtract(image.voxels, low, dtype=np.float32)
    values *= 255 / max(high - low, 1e-30)
    np.fmin(np.fmax(values, 0, out=values), 255, out=values)  # unlike clip, this clears NaN
    return Image(values.astype(np.uint8), image.grid)


def _squares(grid: Grid) -> np.ndarray:
    """Cubes of one size, one of them centred on the image."""
    edgeMm = grid.extent_mm.max() / SQUARES
    z, y, x = (
        np.round((np.arange(size) - (size - 1) / 2) * spacing / edgeMm) % 2 == 1
        for size, spacing in zip(grid.shape, grid.spacing_mm, strict=True)
    )
    return z[:, None, None] ^ y[:, None] ^ x
