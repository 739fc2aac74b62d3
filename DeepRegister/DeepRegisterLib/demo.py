"""The generated breathing chest, as nodes."""

from deepregister import demo

from .i18n import _
from .inputs import Inputs
from .messages import Points, Segment, Segments
from .nodes import Node, Scene
from .nodes.markups import FIXED_COLOR, MOVING_COLOR, writePoints
from .nodes.segments import writeSegmentation
from .nodes.volumes import displayOf, setWindow, writeVolume

WINDOW_HU = (-1000, 400)


def loadDemo(scene: Scene, spacingMm: float = 2.5) -> Inputs:
    """Add two CT scans with their landmarks and segments. Nothing is downloaded."""

    def add(className: str, name: str) -> Node:
        return scene.AddNewNodeByClass(className, scene.GenerateUniqueName(name))

    pair = demo.breathing_chest(spacingMm)
    segments = [Segment(name, demo.LABEL_COLORS[n], 0, n) for n, name in demo.LABEL_NAMES.items()]
    nodes = {}
    for side, name, color in (
        ("fixed", _("Inhale"), FIXED_COLOR),
        ("moving", _("Exhale"), MOVING_COLOR),
    ):
        volume = nodes[side] = add("vtkMRMLScalarVolumeNode", name)
        writeVolume(volume, getattr(pair, side))
        setWindow(volume, *WINDOW_HU)

        points = add("vtkMRMLMarkupsFiducialNode", _("{scan} landmarks").format(scan=name))
        positionsMm = getattr(pair, f"{side}_landmarks_mm")
        writePoints(points, Points(list(pair.landmark_names), positionsMm), color)

        labels = add("vtkMRMLSegmentationNode", _("{scan} segments").format(scan=name))
        writeSegmentation(labels, Segments([getattr(pair, f"{side}_labels")], segments))
        displayOf(labels).SetVisibility2DFill(False)

        points.GetDisplayNode().SetPointLabelsVisibility(False)
        for node in (points, labels):
            node.GetDisplayNode().SetVisibility(side == "fixed")
        nodes |= {f"{side}Landmarks": points, f"{side}Labels": labels}
    return Inputs(**nodes)
