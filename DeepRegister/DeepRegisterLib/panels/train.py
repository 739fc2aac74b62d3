"""Starts, watches, stops and resumes training."""

import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer

from deepregister.training.settings import TrainingSettings

from ..i18n import _
from ..jobs import Job
from ..training import TrainingLogic, hasCheckpoint
from .section import Section, sentence, setText
from .status import BAD
from .watcher import Watcher

if TYPE_CHECKING:
    from .panel import Panel

PREFIX = "train_"  # of the settings' controls and parameters


class TrainSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterTrain.ui")
        ui = self.ui
        self.logic = TrainingLogic(panel.scene)
        self.watcher = Watcher(panel.parent, panel.refresh, self._showProgress)
        self._updatesShown, self._isPlotShown, self._ending = 0, False, ""
        self.bindValue(ui.trainData, "trainData", "")
        self.bindValue(ui.trainOutput, "trainOutput", "")
        self.bindSettings(TrainingSettings, PREFIX)
        ui.trainErrorLabel.styleSheet = BAD
        ui.browseDataButton.connect("clicked()", self._browseData)
        ui.browseOutputButton.connect("clicked()", self._browseOutput)
        ui.trainButton.connect("clicked()", lambda: self._start(resume=False))
        ui.resumeButton.connect("clicked()", lambda: self._start(resume=True))
        ui.stopButton.connect("clicked()", self._stop)
        ui.useModelButton.connect("clicked()", self._useModel)

    @property
    def _output(self) -> Path:
        text = self.parameters.get("trainOutput", "").strip()
        return Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises on a half-typed ~x)

    def refresh(self) -> None:
        super().refresh()
        ui, isRunning = self.ui, self.watcher.job is not None
        reason = ""
        if not self.parameters.get("trainData", "").strip():
            reason = _("Choose the folder of scans to train on.")
        elif not self._output.is_absolute():
            reason = _("Choose where to save the model.")
        setText(ui.trainReasonLabel, reason)
        ui.trainSettings.enabled = ui.trainButton.visible = not isRunning
        ui.trainButton.enabled = ui.resumeButton.enabled = not reason
        isIdleWithPath = not isRunning and self._output.is_absolute()
        ui.resumeButton.visible = isIdleWithPath and hasCheckpoint(self._output)
        ui.useModelButton.visible = isIdleWithPath and os.path.isfile(self._output)  # noqa: PTH113
        ui.stopButton.visible = ui.trainProgressBar.visible = isRunning
        setText(ui.trainErrorLabel, self.watcher.error)
        if not isRunning:
            setText(ui.trainMessageLabel, self._ending)

    def cleanup(self) -> None:
        self.watcher.cancel()
        self.logic.worker.stop()

    def _start(self, resume: bool) -> None:
        exists = os.path.lexists(self._output) or hasCheckpoint(self._output)
        overwrite = exists and not resume
        if overwrite and not self.confirmReplacing(self._output):
            return
        data = self.parameters.get("trainData", "").strip()
        options = {
            f.name: self.parameters.get(PREFIX + f.name, f.default)
            for f in fields(TrainingSettings)
        }
        self._updatesShown, self._isPlotShown, self._ending = 0, False, ""
        self.ui.trainProgressBar.value = 0
        setText(self.ui.trainMessageLabel, _("Starting"))
        self.watcher.run(
            lambda: self.logic.start(
                data, self._output, resume=resume, overwrite=overwrite, **options
            ),
            self._onEnded,
        )

    def _stop(self) -> None:
        if self.watcher.job:
            self.logic.stop(self.watcher.job)
            setText(self.ui.trainMessageLabel, _("Stopping, and saving the model"))

    def _showProgress(self, job: Job) -> None:
        if len(job.updates) == self._updatesShown:
            return
        self._updatesShown = len(job.updates)
        self.ui.trainProgressBar.value = round(100 * job.fraction)
        setText(self.ui.trainMessageLabel, sentence(job.updates[-1]["message"]))
        if job.stage == "training" and not self.panel.scene.IsBatchProcessing():
            chart = self.logic.plotLoss(job)
            if not self._isPlotShown:
                self._isPlotShown = True
                slicer.modules.plots.logic().ShowChartInLayout(chart)

    def _onEnded(self, summary: dict[str, Any]) -> None:
        self._ending = sentence(summary["message"])

    def _useModel(self) -> None:
        self.parameters.set("model", str(self._output))
        self.parameters.set("until", "deformable")
        self._ending = _("Register now uses this model.")
        self.panel.refresh()

    def _browseData(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("Choose the scans"), ""):
            self.parameters.set("trainData", folder)

    def _browseOutput(self) -> None:
        """An existing model may be chosen in order to resume, so Train is the one to ask."""
        title, nameFilter = _("Name the model"), _("Models") + " (*.safetensors)"
        path = qt.QFileDialog.getSaveFileName(
            self.widget,
            title,
            str(Path(slicer.app.defaultScenePath, "model.safetensors")),
            nameFilter,
            None,
            qt.QFileDialog.DontConfirmOverwrite,
        )
        if path:
            self.parameters.set("trainOutput", path.removesuffix(".safetensors") + ".safetensors")
