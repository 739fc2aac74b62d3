"""A selector of a segmentation, and under it a list in which the user ticks segments."""

from typing import Any

import qt
import slicer

from ..nodes import Node
from ..nodes.segments import isSegmentation, segmentNames
from .section import Section

MOST_VISIBLE_ROWS = 5


class SegmentList:
    """The parameter `name` holds the ticked names, or None for a label map, which counts whole.

    A newly chosen segmentation has its only segment ticked or, if `tickVisible`, the visible ones.
    """

    def __init__(
        self, section: Section, role: str, widget: Any, name: str, tickVisible: bool
    ) -> None:
        self._parameters, self._role, self._widget, self._name = (
            section.parameters,
            role,
            widget,
            name,
        )
        self._tickVisible = tickVisible
        self._listed: list[str] = []
        section.bindNode(getattr(section.ui, f"{role}Selector"), role, self._choose)
        section.bindSignal(widget, "itemChanged(QListWidgetItem*)", self._onTicked)

    def refresh(self) -> None:
        node, widget = self._parameters.getNode(self._role), self._widget
        names = list(dict.fromkeys(segmentNames(node))) if node and isSegmentation(node) else []
        if names != self._listed:
            self._listed = names
            widget.clear()
            widget.addItems(names)
        stored = self._parameters.get(self._name, None)
        ticked = [name for name in names if stored is None or name in stored]
        if stored is not None and stored != ticked:  # a segment was renamed or removed
            self._parameters.set(self._name, ticked)
        for row, name in enumerate(names):
            widget.item(row).setCheckState(qt.Qt.Checked if name in ticked else qt.Qt.Unchecked)
        widget.visible = bool(names)
        if names:
            rowsHeight = widget.sizeHintForRow(0) * min(len(names), MOST_VISIBLE_ROWS)
            widget.setFixedHeight(rowsHeight + 2 * widget.frameWidth)

    def _choose(self, node: Node | None) -> None:
        names = self._tickedAtFirst(node) if node and isSegmentation(node) else None
        with slicer.util.NodeModify(self._parameters.node):
            self._parameters.setNode(self._role, node)
            self._parameters.set(self._name, names)

    def _tickedAtFirst(self, node: Node) -> list[str]:
        names, display = segmentNames(node), node.GetDisplayNode()
        if len(names) == 1 or not self._tickVisible:
            return names if len(names) == 1 else []
        keys = node.GetSegmentation().GetSegmentIDs()
        return [
            name
            for name, key in zip(names, keys, strict=True)
            if display is None or display.GetSegmentVisibility(key)
        ]

    def _onTicked(self) -> None:
        states = [self._widget.item(row).checkState() for row in range(len(self._listed))]
        ticked = [
            n for n, state in zip(self._listed, states, strict=True) if state == qt.Qt.Checked
        ]
        self._parameters.set(self._name, ticked)
