"""Draws the pictures of the panels: `PYTHONPATH=Testing python -m host.pictures`."""

import numpy as np
import slicer
import vtk
from PIL import Image
from PySide6 import QtGui

from . import application, scripted
from .application import ROOT, click, open_panel, settle, wait_until
from .nodes import as_seen_on, put_under
from .panels import run
from .views import SIZE, view

PANEL_WIDTH = 540
VIEWS = (("Red", "3D"), ("Green", "Yellow"))


def save_window(path, top=0):
    """The open panel beside the four views. `top` scrolls the panel."""
    frame = slicer.app.selected.frame
    settle()
    frame.resize(PANEL_WIDTH, 2 * SIZE[1])
    settle()
    grabbed = frame.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
    panel = Image.frombytes("RGBA", grabbed.size().toTuple(), bytes(grabbed.constBits()))
    views = np.vstack([np.hstack([view(name).pixels() for name in row]) for row in VIEWS])
    window = Image.new("RGB", (panel.width + 2 * SIZE[0], 2 * SIZE[1]))
    window.paste(panel, (0, -top))
    window.paste(Image.fromarray(views), (panel.width, 0))
    window.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


def registered_demo():
    scripted.sample_sources["Breathing chest"](None)
    ui = open_panel("DeepRegister")
    run(ui, ui.registerButton)
    click(ui.landmarkTable, row=6)
    for name in ("Red", "Green", "Yellow"):
        view(name).recenter()
    return ui


def breathing(volume, frame_count=6):
    """A sequence in which the chest shortens towards its top, and stretches again."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "4D CT")
    sequence.SetIndexName("frame")
    sequence.SetIndexUnit("")
    bounds = np.zeros(6)
    volume.GetRASBounds(bounds)
    for index in range(frame_count):
        scale = 1 + 0.08 * np.sin(np.pi * index / frame_count) ** 2
        stretch = vtk.vtkTransform()
        stretch.Translate(0, 0, bounds[5] * (1 - scale))
        stretch.Scale(1, 1, scale)
        put_under(stretch, volume)
        frame = sequence.SetDataNodeAtValue(volume, str(index))
        slicer.util.arrayFromVolume(frame)[:] = as_seen_on(volume, frame)
    volume.SetAndObserveTransformNodeID(None)
    return sequence


def draw_clinical(folder):
    ui = registered_demo()
    fixed, contours = ui.fixedSelector.currentNode(), ui.fixedLabelsSelector.currentNode()
    run(ui, ui.consistencyButton)
    ui.resultsSection.collapsed, ui.checkSection.collapsed = True, False
    ui.correctSection.collapsed = False
    ui.caseName.text = "Breathing chest"
    ui.keepRigidSelector.setCurrentNode(contours)
    click(ui.rigidList, row=2)
    click(ui.addBoxButton)
    save_window(folder / "slicer-check.png", top=ui.registerButton.y)

    ui.checkSection.collapsed = ui.correctSection.collapsed = True
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
        if node.GetDisplayNode() and not node.IsA("vtkMRMLVolumeNode"):
            node.GetDisplayNode().SetVisibility(False)
    ui.movingSelector.setCurrentNode(None)
    ui.sequenceSection.collapsed = False
    ui.sequenceSelector.setCurrentNode(breathing(fixed))
    ui.contoursSelector.setCurrentNode(contours)
    click(ui.sequenceButton)
    wait_until(lambda: ui.sequenceForm.enabled)
    save_window(folder / "slicer-4d.png")
    ui.sequenceSection.collapsed, ui.resultsSection.collapsed = True, False


def draw_catalogue(folder):
    slicer.mrmlScene.Clear(0)
    ui = registered_demo()
    click(ui.beforeButton)
    save_window(folder / "before.png")
    click(ui.afterButton)
    save_window(folder / "after.png")
    click(ui.gridButton)
    save_window(folder / "grid.png")

    fixed, moving = ui.fixedSelector.currentNode(), ui.movingSelector.currentNode()
    pose = vtk.vtkTransform()
    pose.Translate(25, 0, -15)
    pose.RotateWXYZ(130, 0.1, 1, 0.15)
    moving.ApplyTransform(pose)
    for companion in (ui.fixedLandmarksSelector, ui.fixedLabelsSelector):
        companion.currentNode().GetDisplayNode().SetVisibility(False)
    ui = open_panel("FCMInit")
    ui.fixedSelector.setCurrentNode(fixed)
    ui.movingSelector.setCurrentNode(moving)
    run(ui, ui.alignButton)
    click(ui.beforeButton)
    save_window(folder / "fcminit.png")


def main():
    application.start()
    for row in VIEWS:
        for name in row:
            view(name)
    draw_clinical(ROOT / "docs" / "images")
    draw_catalogue(ROOT / "Resources")
    slicer.app.unload_panels()


if __name__ == "__main__":
    main()
