"""Works the sections that run jobs of their own. Their shared controls have the same names."""

import functools

import slicer

from .application import click, open_panel, user, wait_until
from .scene import boot


@functools.cache
def warm_worker():
    """Stands in for the workers of long jobs, each of which would import torch anew."""
    from DeepRegisterLib.jobs import Worker

    worker = Worker()
    worker.stopIfIdle = lambda: None
    return worker


def open_section(name, warm=True):
    """Unfold a section of the DeepRegister panel, and return it."""
    ui = open_panel("DeepRegister")
    ui.trainersSection.collapsed = getattr(ui, f"{name}Section").collapsed = False
    sections = slicer.util.getModuleWidget("DeepRegister").panel.sections
    section = next(each for each in sections if hasattr(each.ui, f"{name}Section"))
    if warm and hasattr(section, "logic"):
        section.logic.worker = warm_worker()
    return section


def browse(button, answer):
    user.answers = [answer]
    click(button)


def finish(section):
    """Wait for the section's job, which must go well, and return its last message."""
    wait_until(lambda: not section.ui.taskProgressRow.visible)
    assert not section.watcher.error, section.watcher.error
    return section.ui.taskMessageLabel.text


def run(section, button):
    click(button)
    return finish(section)


def card(label):
    wait_until(lambda: not label.text.startswith("Reading"))
    return label.text


def cells(table):
    return [
        [table.item(row, column).text() for column in range(table.columnCount)]
        for row in range(table.rowCount)
    ]


def shown_chart():
    return slicer.mrmlScene.GetNodeByID(boot().app_logic.GetSelectionNode().GetActivePlotChartID())


def shown_volumes():
    """The background and foreground of the red view."""
    layers = boot().slice_logics["Red"].GetSliceCompositeNode()
    ids = layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()
    return [node_id and slicer.mrmlScene.GetNodeByID(node_id) for node_id in ids]
