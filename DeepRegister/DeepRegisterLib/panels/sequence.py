"""4D: every frame of a sequence to one frame, and the contours that follow."""

from typing import TYPE_CHECKING, Any

import qt
import slicer

from deepregister.errors import InputError
from deepregister.settings import RegistrationSettings

from ..i18n import _
from ..jobs import Job
from ..nodes import Node
from ..nodes.sequences import browserOf, findBrowser, indexValuesOf, proxyOf, showFrame, shownFrame
from ..sequenceresult import SequenceResult
from ..sequences import SequenceInputs, SequenceLogic
from ..views import setLayers
from .section import sentence
from .segmentlist import SegmentList
from .status import showVerdict
from .task import TaskSection, openInBrowser, showTable

if TYPE_CHECKING:
    from .main import RegistrationPanel

REFERENCE, NAMES = "referenceFrame", "contourNames"


class SequenceSection(TaskSection):
    panel: "RegistrationPanel"

    def __init__(self, panel: "RegistrationPanel") -> None:
        self.logic = SequenceLogic(panel.scene, panel.logic.worker)
        super().__init__(panel, "DeepRegisterSequence.ui", self.logic)
        ui = self.ui
        self._frameTitles: list[str] = []
        self._shownSummary: dict[str, Any] | None = None
        self.bindNode(ui.sequenceSelector, "sequence", self._choose)
        self.bindNodes("sequenceMask")
        self._contours = SegmentList(self, "contours", ui.contourList, NAMES, tickVisible=True)
        self.bindSignal(ui.referenceFrame, "currentIndexChanged(int)", self._onFrameChosen)
        self.bindSettings(RegistrationSettings, "sequence_")
        self.bindCaseName(ui.sequenceCaseName, lambda: self.result)
        self.bindValue(ui.sequenceReviewer, "reviewer", "")
        ui.openSequenceButton.connect("clicked()", self._open)
        ui.sequenceButton.connect("clicked()", lambda: self.run(self._start, self._present))
        ui.playButton.connect("clicked(bool)", self._play)
        ui.holdStillBox.connect("clicked(bool)", self._holdStill)
        ui.motionPlotButton.connect("clicked()", lambda: self._plot("motionPlot"))
        ui.volumePlotButton.connect("clicked()", lambda: self._plot("volumePlot"))
        ui.sequenceReportButton.connect("clicked()", self._saveReport)

    @property
    def result(self) -> SequenceResult | None:
        return self.logic.resultOf(self.parameters.getNode("sequence"))

    def whyNot(self) -> str:
        try:
            self._inputs().check()
        except InputError as error:
            return sentence(str(error))
        return ""

    def refresh(self) -> None:
        self._contours.refresh()
        super().refresh()
        ui, result = self.ui, self.result
        self._showFrames()
        ui.sequenceForm.enabled = ui.sequenceResult.enabled = not self.isRunning
        ui.sequenceButton.enabled = not (self.isRunning or self.whyNot())
        ui.sequenceResult.visible = result is not None
        if result is None:
            return
        browser, summary = findBrowser(result.sequence), result.summary
        ui.playButton.checked = bool(browser and browser.GetPlaybackActive())
        ui.holdStillBox.checked = result.isHeldStill
        if summary != self._shownSummary:
            self._shownSummary = summary
            showVerdict(ui.sequenceVerdictLabel, summary)
            self._showMotion(summary["structures"])

    def cleanup(self) -> None:
        self.watcher.cancel()  # the worker is shared

    def _inputs(self) -> SequenceInputs:
        get, node = self.parameters.get, self.parameters.getNode
        return SequenceInputs(
            node("sequence"),
            get(REFERENCE, 0),
            node("contours"),
            get(NAMES, None),
            node("sequenceMask"),
        )

    def _choose(self, sequence: Node | None) -> None:
        """The contours of another scan must not linger on. The frame on view is the reference."""
        if self.parameters.get("sequenceWasChosen", False):
            self.parameters.setNode("contours", None)
            self.parameters.setNode("sequenceMask", None)
        self.watcher.error = ""
        self.parameters.set(REFERENCE, shownFrame(sequence) if sequence else 0)
        self.parameters.setNode("sequence", sequence)

    def _showFrames(self) -> None:
        sequence, combo = self.parameters.getNode("sequence"), self.ui.referenceFrame
        titles = _frameTitles(sequence) if sequence else []
        if titles != self._frameTitles:
            self._frameTitles = titles
            combo.clear()
            combo.addItems(titles)
        combo.currentIndex = self.parameters.get(REFERENCE, 0)

    def _showMotion(self, structures: list[dict[str, Any]]) -> None:
        self.ui.motionGroup.visible = bool(structures)
        rows = [
            [
                structure["name"],
                *(
                    f"{mm:.1f}"
                    for mm in (structure["peak_to_peak_mm"], *structure["range_dx_dy_dz_mm"])
                ),
                f"{min(structure['volumes_ml']):.1f}–{max(structure['volumes_ml']):.1f}",
                f"{structure['union_ml']:.1f}",
            ]
            for structure in structures
        ]
        titles = [
            _("Structure"),
            _("Motion\n(mm)"),
            _("L-R"),
            _("A-P"),
            _("S-I"),
            _("Volume\n(ml)"),
            _("ITV\n(ml)"),
        ]
        showTable(self.ui.motionTable, titles, rows)

    def _onFrameChosen(self) -> None:
        index = self.ui.referenceFrame.currentIndex
        showFrame(self.parameters.getNode("sequence"), index)
        self.parameters.set(REFERENCE, index)

    def _open(self) -> None:
        def show(sequence: Node) -> None:
            self._choose(sequence)
            self._showScan(sequence)
            slicer.app.applicationLogic().FitSliceToAll()

        nameFilter = (
            _("Scans")
            + " (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.dcm);;"
            + _("All files")
            + " (*)"
        )
        if path := qt.QFileDialog.getOpenFileName(self.widget, _("Open a 4D scan"), "", nameFilter):
            self.run(lambda: self.logic.startLoading(path), show)

    def _start(self) -> Job:
        get = self.parameters.get
        return self.logic.start(
            **vars(self._inputs()),
            inverse=get("inverse", False),
            stiffness=self.ui.sequence_stiffness.currentData,
            similarity=get("similarity", "auto"),
            device=get("device", "auto"),
        )

    def _present(self, result: SequenceResult) -> None:
        self._showScan(result.sequence)
        result.show()

    def _showScan(self, sequence: Node) -> None:
        self.panel.results.exit()  # ends a flicker
        slicer.modules.sequences.showSequenceBrowser(browserOf(sequence))
        setLayers(proxyOf(sequence))

    def _play(self, isPlaying: bool) -> None:
        if result := self.result:
            if isPlaying:
                self._showScan(result.sequence)
            browserOf(result.sequence).SetPlaybackActive(isPlaying)

    def _holdStill(self, isStill: bool) -> None:
        if result := self.result:
            self.watcher.attempt(lambda: result.holdStill(isStill))

    def _plot(self, role: str) -> None:
        if (result := self.result) and (chart := result.get(role)):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def _saveReport(self) -> None:
        result, reviewer = self.result, self.parameters.get("reviewer", "")
        path = self.askSavePath(_("Save the report"), "report.html", _("Web pages") + " (*.html)")
        if result and path:
            self.run(lambda: self.logic.startReport(result, path, reviewer=reviewer), openInBrowser)


def _frameTitles(sequence: Node) -> list[str]:
    """Frames count from 0, as in the messages and the report."""
    name, unit = sequence.GetIndexName(), sequence.GetIndexUnit()
    return [
        value if value == str(number) else f"{number} ({name} {value}{unit})"
        for number, value in enumerate(indexValuesOf(sequence))
    ]
