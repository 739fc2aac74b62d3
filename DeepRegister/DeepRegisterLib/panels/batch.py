"""Registers a folder, and lists the worst cases first."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from deepregister.batch import outcomes
from deepregister.errors import InputError
from deepregister.files.tables import read_table

from ..batch import BatchLogic
from ..cases import show
from ..i18n import _
from ..jobs import Job
from ..nodes import Node
from .section import sentence
from .task import TaskSection, figure, openInBrowser, showTable

if TYPE_CHECKING:
    from .panel import Panel


class BatchSection(TaskSection):
    def __init__(self, panel: "Panel") -> None:
        self.logic = BatchLogic(panel.scene)
        super().__init__(panel, "DeepRegisterBatch.ui", self.logic)
        ui = self.ui
        self._summary: dict[str, Any] = {}
        self.bindPath("batchData", self.askFolder)
        self.bindBrowser(ui.batchTableButton, "batchData", self.askTable)
        self.bindPath("batchOutput", self.askFolder)
        self.bindNode(ui.batchFixedSelector, "fixed")
        ui.batchButton.connect("clicked()", lambda: self.run(self._start, self._onEnded, True))
        ui.batchCaseTable.connect("cellClicked(int,int)", self._open)
        ui.batchReportButton.connect(
            "clicked()",
            lambda: self.watcher.attempt(lambda: openInBrowser(self._summary["report"])),
        )

    def whyNot(self) -> str:
        if not (data := self.path("batchData")):
            return _("Choose a folder of scans, or a table of pairs.")
        if os.path.isdir(data) and not self.parameters.getNode("fixed"):  # noqa: PTH112
            return _("Choose the fixed scan, onto which the folder's scans are brought.")
        return "" if self._output(data) else _("Choose where to save the results.")

    def refresh(self) -> None:
        super().refresh()
        ui, notes = self.ui, self.logic.lastRun()
        ui.batchSettings.enabled = ui.batchCases.enabled = not self.isRunning
        ui.batchButton.enabled = not self.whyNot()
        ui.batchCases.visible = notes is not None
        if self.hasChanged(ui.batchCaseTable, notes) and notes:
            self._summary = notes.summary
            showTable(ui.batchCaseTable, *_listed(self._summary["cases"]))

    def _output(self, data: Path) -> Path | None:
        return self.folderFor(data, "batchOutput", "registered")

    def _start(self) -> Job:
        data = self.path("batchData")
        output = data and self._output(data)
        assert data and output
        roles = () if _namesFixedScans(data) else ("fixed", "fixedLabels", "fixedMask")
        nodes = {role: self.parameters.getNode(role) for role in roles}
        return self.logic.start(data, output, self.parameters.settings(), **nodes)

    def _onEnded(self, batch: outcomes.BatchResult) -> None:
        where = _("The results are in {folder}.").format(folder=batch.table.parent)
        self.message = f"{batch.message} {where}"

    def _open(self, row: int) -> None:
        case = self._summary["cases"][row]

        def onOpened(nodes: tuple[Node, Node, Node]) -> None:
            show(nodes[-1])
            slicer.app.applicationLogic().FitSliceToAll()
            self.message = sentence(case["message"])

        self.run(lambda: self.logic.startOpening(case), onOpened)


def _namesFixedScans(data: Path) -> bool:
    try:
        return bool(read_table(data, ("fixed", "moving")))
    except InputError:  # the worker says what is wrong, if anything is
        return False


def _listed(cases: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    statuses = {
        outcomes.ERROR: _("Error"),
        outcomes.NO_MATCH: _("No match"),
        outcomes.REGISTERED: _("Registered"),
        outcomes.NOT_RUN: _("Not run"),
    }
    titles = {
        "landmarks_after_mm": _("Error (mm)"),
        "dice_after": _("Dice"),
        "match_score": _("Match"),
    }
    keys = [key for key in titles if any(key in case["measures"] for case in cases)]
    rows = [
        [case["name"], statuses[case["status"]]]
        + [figure(case["measures"].get(key), ".2f") for key in keys]
        for case in cases
    ]
    return [_("Case"), _("Result"), *map(titles.__getitem__, keys)], rows
