"""Sequence nodes, and the browser that plays them."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer

from deepregister.errors import InputError

from ..i18n import _
from . import Node
from .volumes import checkVolume

SEQUENCE = "vtkMRMLSequenceNode"


def itemsOf(sequence: Node) -> list[Node]:
    return [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]


def indexValuesOf(sequence: Node) -> list[str]:
    return [sequence.GetNthIndexValue(index) for index in range(sequence.GetNumberOfDataNodes())]


def checkFrames(sequence: Node) -> None:
    frames = itemsOf(sequence)
    if len(frames) < 2 or not all(frame.IsA("vtkMRMLScalarVolumeNode") for frame in frames):
        message = _('"{name}" is not a sequence of two or more scans.')
        raise InputError(message.format(name=sequence.GetName()))
    for frame in frames:
        checkVolume(frame)


def findBrowser(sequence: Node) -> Node | None:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def browserOf(sequence: Node) -> Node:
    """Made if there is none, so that the sequence has a proxy: the node that shows one frame."""
    browser = findBrowser(sequence)
    if browser is None:
        scene = sequence.GetScene()
        name = scene.GenerateUniqueName(_("{name} browser").format(name=sequence.GetName()))
        browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", name)
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser


def proxyOf(sequence: Node) -> Node:
    """None until the sequence has a browser."""
    browser = findBrowser(sequence)
    return browser and browser.GetProxyNode(sequence)


def shownFrame(sequence: Node) -> int:
    browser = findBrowser(sequence)
    if browser is None or browser.GetSelectedItemNumber() < 0:
        return 0
    value = browser.GetMasterSequenceNode().GetNthIndexValue(browser.GetSelectedItemNumber())
    return max(sequence.GetItemNumberFromIndexValue(value, False), 0)


def showFrame(sequence: Node, index: int) -> None:
    browser, value = browserOf(sequence), sequence.GetNthIndexValue(index)
    browser.SetPlaybackActive(False)
    master = browser.GetMasterSequenceNode()
    browser.SetSelectedItemNumber(master.GetItemNumberFromIndexValue(value, False))


def fillSequence(
    sequence: Node,
    indexValues: Sequence[str],
    className: str,
    write: Callable[[Node, Any], object],
    contents: Sequence[Any],
) -> None:
    """Make it hold a node for each index value, which `write` fills from its content."""
    with slicer.util.NodeModify(sequence):
        sequence.RemoveAllDataNodes()
        for value, content in zip(indexValues, contents, strict=True):
            empty = getattr(slicer, className)()
            empty.SetName(sequence.GetName())
            write(sequence.SetDataNodeAtValue(empty, value), content)


def copyIndex(source: Node, sequence: Node) -> None:
    """A browser plays sequences together only if their indices are of one kind."""
    sequence.SetIndexName(source.GetIndexName())
    sequence.SetIndexUnit(source.GetIndexUnit())
    sequence.SetIndexType(source.GetIndexType())
