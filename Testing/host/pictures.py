"""Draws the pictures in Resources/: `PYTHONPATH=Testing python -m host.pictures`."""

import numpy as np
import slicer
import vtk
from PIL import Image
from PySide6 import QtGui

from . import application, scripted
from .application import ROOT, click, open_panel, settle, wait_until
from .views import SIZE, view

PANEL_WIDTH = 540
VIEWS = (("Red", "3D"), ("Green", "Yellow"))


def save_window(path):
    """The open panel beside the four views."""
    frame = slicer.app.selected.frame
    settle()
    frame.resize(PANEL_WIDTH, 2 * SIZE[1])
    settle()
    grabbed = frame.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
    panel = Image.frombytes("RGBA", grabbed.size().toTuple(), bytes(grabbed.constBits()))
    views = np.vstack([np.hstack([view(name).pixels() for name in row]) for row in VIEWS])
    window = Image.new("RGB", (panel.width + 2 * SIZE[0], panel.height))
    window.paste(panel)
    window.paste(Image.fromarray(views), (panel.width, 0))
    window.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


def main(folder=ROOT / "Resources"):
    application.start()
    for row in VIEWS:
        for name in row:
            view(name)
    scripted.sample_sources["Breathing chest"](None)
    ui = open_panel("DeepRegister")
    click(ui.registerButton)
    wait_until(lambda: ui.registerButton.enabled)
    click(ui.landmarkTable, row=6)
    for name in ("Red", "Green", "Yellow"):
        view(name).recenter()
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
    click(ui.alignButton)
    wait_until(lambda: ui.alignButton.enabled)
    click(ui.beforeButton)
    save_window(folder / "fcminit.png")
    slicer.app.unload_panels()


if __name__ == "__main__":
    main()
