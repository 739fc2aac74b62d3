"""Segments a scan or a folder, and leads from the least certain cases back to training."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from deepregister.errors import InputError

from ..atlas import AtlasLogic, Example, Segmented
from ..cases import jumpToSegment, show
from ..i18n import _
from ..jobs import Job
from .atlas import AtlasSection
from .model import HIPPOCAMPUS_MODEL, CardView, ModelChooser, bundled, changedAt
from .task import TaskSection, figure, selectedRow, showTable

if TYPE_CHECKING:
    from .panel import Panel


class SegmentSection(TaskSection):
    def __init__(self, panel: "Panel", trainer: AtlasSection) -> None:
        self.logic, self._trainer = AtlasLogic(panel.scene), trainer
        super().__init__(panel, "DeepRegisterSegment.ui", self.logic)
        ui = self.ui
        self._folder: dict[str, Any] = {}
        choices = {**bundled(HIPPOCAMPUS_MODEL), "": _("None: fuse the outlined scans")}
        self._chooser = ModelChooser(self, "segmentModel", choices)
        self._card = CardView(panel, ui.segmentSection, ui.segmentModelCard, "atlas")
        self.bindNodes("segmentScan")
        self.bindPath("segmentData", self.askFolder)
        self.bindPath("segmentOutput", self.askFolder)
        ui.segmentButton.connect("clicked()", self._segment)
        ui.segmentFolderButton.connect("clicked()", self._segmentFolder)
        ui.segmentCaseTable.connect("cellClicked(int,int)", self._open)
        ui.correctButton.connect("clicked()", lambda: self.watcher.attempt(self._correct))
        ui.learnButton.connect("clicked()", lambda: self.watcher.attempt(self._learn))

    def whyNot(self) -> str:
        if not self._chooser.model:
            if reason := self._trainer.whyNoOutlines():
                return _("Under Train, Segmentation: {reason}").format(reason=reason)
            if not self.parameters.getNode("segmentScan"):
                return _("Choose a scan. A whole folder needs a model.")
        if not (self.parameters.getNode("segmentScan") or self.path("segmentData")):
            return _("Choose a scan or a folder.")
        return ""

    def refresh(self) -> None:
        ui, model, scan = self.ui, self._chooser.model, self.parameters.getNode("segmentScan")
        self.setSubject(model, scan)
        super().refresh()
        self._chooser.refresh()
        self._card.show(model)
        ui.segmentSettings.enabled = ui.segmentCaseButtons.enabled = not self.isRunning
        ui.segmentButton.enabled = bool(scan) and not self.whyNot()
        ui.segmentFolderButton.enabled = bool(model and self._output())

        volumes = scan and self.logic.volumesOf(scan)
        ui.volumeTable.visible = bool(volumes)
        if self.hasChanged(ui.volumeTable, volumes) and scan and volumes:
            rows = [[name, figure(ml, ".2f")] for name, ml in volumes.summary.items()]
            showTable(ui.volumeTable, [scan.GetName(), _("Volume (ml)")], rows)

        folder = self.logic.lastFolder()
        ui.segmentCases.visible = folder is not None
        if self.hasChanged(ui.segmentCaseTable, folder) and folder:
            self._folder = folder.summary
            rows = [_listed(case) for case in self._folder["cases"]]
            showTable(ui.segmentCaseTable, [_("Scan"), _("Certainty"), _("Volume (ml)")], rows)
        ui.segmentCaseTable.enabled = not self.isRunning
        ui.correctButton.enabled = ui.learnButton.enabled = bool(folder and self._selected())

    def cleanup(self) -> None:
        super().cleanup()
        self._card.cleanup()

    def _output(self) -> Path | None:
        """Results are never replaced, so each model, and each state of one, gets its own folder."""
        data, model = self.path("segmentData"), self._chooser.model
        written = changedAt(model)
        date = time.strftime("-%Y%m%d-%H%M%S", time.localtime(written)) if written else ""
        return data and self.folderFor(data, "segmentOutput", Path(model).stem + date)

    def _segment(self) -> None:
        scan, model = self.parameters.getNode("segmentScan"), self._chooser.model
        device, trainer = self.parameters.get("device", "auto"), self._trainer

        def start() -> Job:
            if model:
                return self.logic.startSegmenting(scan, model, device)
            examples, mirror = trainer.examples.chosen(), trainer.ui.atlas_mirror.checked
            return self.logic.startFusing(scan, examples, trainer.path("atlasData"), mirror, device)

        def onEnded(result: Segmented) -> None:
            _show((scan, result.segmentationNode))
            if not result.certainty:
                text = _("No match: the scan is unlike the outlined ones, or nothing was found.")
                raise InputError(text)

        self.run(start, onEnded)

    def _segmentFolder(self) -> None:
        data, output, model = self.path("segmentData"), self._output(), self._chooser.model
        assert data and output

        def onEnded(cases: list[dict[str, Any]]) -> None:
            failed, kept = (sum(bool(case[key]) for case in cases) for key in ("error", "kept"))
            sentences = (
                (True, _("Segmentations in {folder}: {done}.")),
                (kept, _("Kept from an earlier run: {kept}.")),
                (failed, _("Failed: {failed}.")),
                (self.wasStopped, _("Stopped; another run does the rest.")),
            )
            text = " ".join(text for applies, text in sentences if applies)
            self.message = text.format(
                folder=output, done=len(cases) - failed, kept=kept, failed=failed
            )

        device = self.parameters.get("device", "auto")
        self.run(lambda: self.logic.startFolder(data, output, model, device), onEnded, True)

    def _selected(self) -> Example | None:
        row = selectedRow(self.ui.segmentCaseTable)
        return None if row is None else self.logic.opened(self._folder["cases"][row])

    def _open(self, row: int) -> None:
        if nodes := self._selected():
            self.watcher.attempt(lambda: _show(nodes))
        else:
            self.run(lambda: self.logic.startOpening(self._folder["cases"][row]), _show)

    def _correct(self) -> None:
        if nodes := self._selected():
            _show(nodes)
            slicer.util.selectModule("SegmentEditor")
            editor = slicer.util.getModuleWidget("SegmentEditor").editor
            editor.setSegmentationNode(nodes[1])
            editor.setSourceVolumeNode(nodes[0])

    def _learn(self) -> None:
        if nodes := self._selected():
            self.logic.saveCorrection(nodes[1])
            self._trainer.learnFrom(*nodes, self._folder["model"], self._folder["folder"])
            self.message = _("Saved. Correct more cases, or press Train below.")


def _show(nodes: Example) -> None:
    scan, segmentation = nodes
    show(scan, segmentation=segmentation)
    slicer.app.applicationLogic().FitSliceToAll()
    jumpToSegment(segmentation)


def _listed(case: dict[str, Any]) -> list[str]:
    if case["error"]:
        return [case["name"], _("Error"), ""]
    certainty = _("No match") if case["certainty"] == 0 else figure(case["certainty"], ".3f")
    return [case["name"], certainty, figure(sum(case["volumes_ml"].values()), ".2f")]
