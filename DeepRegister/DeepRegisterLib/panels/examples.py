"""The scene's scans that DeepAtlas and label fusion learn from, each with its outlines."""

from typing import TYPE_CHECKING, Any

import slicer

from deepregister.files.folders import case_name

from ..atlas import Example
from ..cases import isUneditedOutput, scanOf, sourceOf
from ..i18n import _
from ..inputs import VOLUME
from ..nodes import Node, nodesOf
from ..record import Record, recordNodes
from .section import Section

if TYPE_CHECKING:
    from .panel import Panel


def _roles(row: int) -> tuple[str, str]:
    return f"exampleScan{row}", f"exampleLabels{row}"


def _outlinesOf(scan: Node, outlines: list[Node]) -> Node | None:
    """What was drawn on the scan, or else the one file of labels that is named like its file."""
    if drawn := [node for node in outlines if scanOf(node) is scan]:
        return drawn[-1]
    name = _caseOf(scan)
    alike = [node for node in outlines if not scanOf(node) and _caseOf(node) == name]
    namesakes = [node for node in nodesOf(scan.GetScene(), VOLUME) if _isScan(node, name)]
    return alike[0] if name and len(alike) == len(namesakes) == 1 else None


def _isScan(node: Node, name: str | None) -> bool:
    return node.GetClassName() == VOLUME and _caseOf(node) == name


def _caseOf(node: Node) -> str | None:
    source = sourceOf(node)
    return case_name(source) if source else None


class ExampleRow(Section):
    def __init__(self, panel: "Panel", row: int) -> None:
        super().__init__(panel, "DeepRegisterExample.ui")
        scanRole, labelsRole = _roles(row)
        self.bindNode(self.ui.exampleScanSelector, scanRole)
        self.bindNode(self.ui.exampleLabelsSelector, labelsRole)


class ExampleList:
    """Rows of selectors in `holder`, with an empty one at the end."""

    def __init__(self, panel: "Panel", holder: Any) -> None:
        self._panel, self._holder, self._parameters = panel, holder, panel.parameters
        self.rows: list[ExampleRow] = []

    def chosen(self) -> list[Example]:
        return [example for example in self._entries() if example[0]]

    def whyNot(self) -> str:
        scans = [scan for scan, _labels in self.chosen()]
        if lone := [labels for scan, labels in self._entries() if labels and not scan]:
            return _('Choose the scan that "{name}" was drawn on.').format(name=lone[0].GetName())
        if twice := [scan for scan in scans if scans.count(scan) > 1]:
            return _('"{name}" is listed twice.').format(name=twice[0].GetName())
        return ""

    def add(self, scan: Node, labels: Node | None) -> None:
        """In the row of this scan, or of another copy of its file, if there is one."""
        *listed, own = (
            each and (sourceOf(each) or each)
            for each, _labels in [*self._entries(), (scan, labels)]
        )
        self._set(listed.index(own) if own in listed else len(listed), scan, labels)

    def addAll(self) -> None:
        """What DeepRegister has made is no truth to learn from, until the user corrects it."""
        scene = self._panel.scene
        outlines = [
            node
            for kind in ("vtkMRMLLabelMapVolumeNode", "vtkMRMLSegmentationNode")
            for node in nodesOf(scene, kind)
            if not isUneditedOutput(node)
        ]
        skipped = {
            node for record in recordNodes(scene) for node in Record(record).outputs().values()
        }
        skipped |= {scan for scan, _labels in self.chosen()}
        with slicer.util.NodeModify(self._parameters.node):
            for scan in nodesOf(scene, VOLUME):
                if scan.GetClassName() == VOLUME and scan not in skipped:
                    self._set(len(self._entries()), scan, _outlinesOf(scan, outlines))

    def refresh(self) -> None:
        count = len(self._entries()) + 1
        while len(self.rows) < count:
            self.rows.append(ExampleRow(self._panel, len(self.rows)))
            self._holder.layout().addWidget(self.rows[-1].widget)
        for index, row in enumerate(self.rows):
            row.widget.visible = index < count
            row.refresh()

    def _set(self, row: int, *nodes: Node | None) -> None:
        for role, node in zip(_roles(row), nodes, strict=True):
            self._parameters.setNode(role, node)

    def _entries(self) -> list[Example]:
        """Up to the last row that holds something. A row that was ever set has a parameter."""
        entries: list[Example] = []
        names = set(self._parameters.node.GetParameterNames())
        while any(f"{role}WasChosen" in names for role in _roles(len(entries))):
            scan, labels = map(self._parameters.getNode, _roles(len(entries)))
            entries.append((scan, labels))
        while entries and not any(entries[-1]):
            entries.pop()
        return entries
