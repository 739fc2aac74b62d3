"""What a user does with the first screen, and then sees in the views."""

import slicer

from .application import click, wait_until
from .scene import boot


def choose(ui, inputs, *roles):
    for role in roles or inputs.byRole():
        getattr(ui, f"{role}Selector").setCurrentNode(getattr(inputs, role))


def run(ui, button):
    click(button)
    wait_until(lambda: not ui.progressRow.visible)
    assert ui.errorLabel.text == ""


def red_layers():
    layers = boot().slice_logics["Red"].GetSliceCompositeNode()
    ids = filter(None, (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()))
    return [
        slicer.mrmlScene.GetNodeByID(node_id).GetName() for node_id in ids
    ], layers.GetForegroundOpacity()
