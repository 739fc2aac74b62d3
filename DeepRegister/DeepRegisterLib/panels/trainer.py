"""What the sections that train share: the model's file, Train, Resume, and the curves."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer

from ..background import BackgroundLogic
from ..i18n import _
from ..jobs import Job
from ..training import TrainerLogic
from .model import modelFilter
from .section import sentence
from .task import TaskSection

if TYPE_CHECKING:
    from .panel import Panel


class TrainerSection(TaskSection):
    """Its .ui file has the form `<name>Settings`, with the model's path in `<name>Output`."""

    def __init__(self, panel: "Panel", uiFile: str, name: str, logic: BackgroundLogic) -> None:
        super().__init__(panel, uiFile, logic)
        self._name, self._isPlotShown = name, False
        self.embed("DeepRegisterTrainer.ui")
        self.bindPath(f"{name}Output", self._askOutput)
        self.ui.trainButton.connect("clicked()", lambda: self._train(resume=False))
        self.ui.resumeButton.connect("clicked()", lambda: self._train(resume=True))
        self.ui.useModelButton.connect("clicked()", self._onUseModel)

    @property
    def output(self) -> Path | None:
        return self.path(f"{self._name}Output")

    def start(self, model: Path, resume: bool, overwrite: bool) -> Job:
        raise NotImplementedError

    def useModel(self, model: Path) -> str:
        """Hand the model over, and say to what."""
        raise NotImplementedError

    def canResume(self, model: Path) -> bool:
        return False

    def whyNot(self) -> str:
        return "" if self.output else _("Choose where to save the model.")

    def refresh(self) -> None:
        super().refresh()
        ui, model = self.ui, self.output
        getattr(ui, f"{self._name}Settings").enabled = not self.isRunning
        ui.trainerButtons.visible = not self.isRunning
        ui.trainButton.enabled = ui.resumeButton.enabled = not self.whyNot()
        ui.resumeButton.visible = bool(model and self.canResume(model))
        ui.useModelButton.visible = bool(model and os.path.isfile(model))  # noqa: PTH113

    def onUpdate(self, job: Job) -> None:
        super().onUpdate(job)
        logic, isReady = self._background, not self.panel.scene.IsBatchProcessing()
        if isinstance(logic, TrainerLogic) and job.stage == "training" and isReady:
            chart = logic.plotLoss(job)
            if not self._isPlotShown:
                self._isPlotShown = True
                slicer.modules.plots.logic().ShowChartInLayout(chart)

    def onTrained(self, summary: dict[str, Any]) -> None:
        self.message = sentence(summary["message"])

    def _train(self, resume: bool) -> None:
        model = self.output
        assert model
        overwrite = not resume and (os.path.lexists(model) or self.canResume(model))
        if not overwrite or self.confirmReplacing(model):
            self._isPlotShown = False
            self.run(lambda: self.start(model, resume, overwrite), self.onTrained, canSave=True)

    def _onUseModel(self) -> None:
        assert self.output
        self.message = self.useModel(self.output)
        self.panel.refresh()

    def _askOutput(self) -> str:
        """An existing model may be chosen in order to resume, so Train is the one to ask."""
        path = qt.QFileDialog.getSaveFileName(
            self.widget,
            _("Name the model"),
            str(Path(slicer.app.defaultScenePath, "model.safetensors")),
            modelFilter(),
            None,
            qt.QFileDialog.DontConfirmOverwrite,
        )
        return path and path.removesuffix(".safetensors") + ".safetensors"
