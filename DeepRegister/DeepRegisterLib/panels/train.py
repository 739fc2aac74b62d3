"""Trains a registration network."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from deepregister.training.settings import TrainingSettings

from ..i18n import _
from ..jobs import Job
from ..training import TrainingLogic
from .trainer import TrainerSection

if TYPE_CHECKING:
    from .panel import Panel

PREFIX = "train_"  # of the settings' controls and parameters


class TrainSection(TrainerSection):
    def __init__(self, panel: "Panel") -> None:
        self.logic = TrainingLogic(panel.scene)
        super().__init__(panel, "DeepRegisterTrain.ui", "train", self.logic)
        self.bindPath("trainData", self.askFolder)
        self.bindSettings(TrainingSettings, PREFIX)

    def whyNot(self) -> str:
        if not self.path("trainData"):
            return _("Choose the folder of scans to train on.")
        return super().whyNot()

    def canResume(self, model: Path) -> bool:
        return os.path.isfile(f"{model}.checkpoint")  # noqa: PTH113  (it never raises)

    def start(self, model: Path, resume: bool, overwrite: bool) -> Job:
        data, options = self.path("trainData"), self.chosen(TrainingSettings, PREFIX)
        assert data
        return self.logic.start(data, model, resume=resume, overwrite=overwrite, **options)

    def useModel(self, model: Path) -> str:
        self.parameters.set("model", str(model))
        self.parameters.set("until", "deformable")
        return _("Register now uses this model.")
