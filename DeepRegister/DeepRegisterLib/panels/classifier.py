"""Trains the classifier, and shows how well it does."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from deepregister.classifier.settings import ClassifierSettings
from deepregister.errors import InputError
from deepregister.files.tables import read_table
from deepregister.settings import RegistrationSettings

from ..classifier import ClassifierLogic
from ..i18n import _
from ..jobs import Job
from .model import HIPPOCAMPUS_MODEL, ModelChooser, bundled, changedAt
from .section import sentence
from .task import openInBrowser
from .trainer import TrainerSection

if TYPE_CHECKING:
    from .panel import Panel

PREFIX = "classifier_"  # of the settings' controls and parameters
MOST_DIAGNOSES = 30


class ClassifierSection(TrainerSection):
    def __init__(self, panel: "Panel") -> None:
        self.logic = ClassifierLogic(panel.scene)
        super().__init__(panel, "DeepRegisterClassifier.ui", "classifier", self.logic)
        ui = self.ui
        self.bindPath("classifierData", self.askTable)
        choices = {"": _("The table's labels, or else blocks"), **bundled(HIPPOCAMPUS_MODEL)}
        self._atlas = ModelChooser(self, "classifier_atlas", choices)
        for value, title in (
            ("regional", _("Statistics by region")),
            ("published", _("Published network")),
        ):
            ui.classifier_method.addItem(title, value)
        self.bindChoice(ui.classifier_method, "classifier_method", ClassifierSettings.method, ())
        for name in ("classifier_target", "classifier_healthy"):
            self._bindOffer(name)
        ui.rocButton.connect("clicked()", self._showRoc)
        ui.classifierReportButton.connect("clicked()", lambda: self.watcher.attempt(self._report))

    def whyNot(self) -> str:
        if not self.path("classifierData"):
            return _("Choose the table of patients.")
        if problem := self._table()[1]:
            return problem
        if not self.ui.classifier_target.currentData:
            return _("Choose the column that holds the diagnosis.")
        return super().whyNot()

    def refresh(self) -> None:
        ui, columns = self.ui, self._table()[0]
        self._offer("classifier_target", _("Choose a column"), list(columns))
        diagnoses = columns.get(ui.classifier_target.currentData, [])
        self._offer("classifier_healthy", _("Automatic (0, no, or healthy)"), diagnoses)
        self._atlas.refresh()
        super().refresh()
        notes = self.logic.lastTraining()
        ui.statistics.visible = notes is not None and not self.isRunning
        if summary := notes and notes.summary:
            ui.statisticsLabel.text = "\n".join([Path(summary["model"]).name, summary["message"]])

    def start(self, model: Path, resume: bool, overwrite: bool) -> Job:
        table, options = self.path("classifierData"), self.chosen(ClassifierSettings, PREFIX)
        assert table
        options["healthy"] = self.ui.classifier_healthy.currentData
        registration = RegistrationSettings(device=self.parameters.get("device", "auto"))
        return self.logic.start(
            table, model, registration=registration, overwrite=overwrite, **options
        )

    def onTrained(self, summary: dict[str, Any]) -> None:
        if summary["validation"]:
            self._showRoc()
        else:
            super().onTrained(summary)

    def useModel(self, model: Path) -> str:
        self.parameters.set("classifyModel", str(model))
        return _("Classify now uses this model.")

    def _table(self) -> tuple[dict[str, list[str]], str]:
        path = self.path("classifierData")
        return _diagnosesIn(path, changedAt(path)) if path else ({}, "")

    def _bindOffer(self, name: str) -> None:
        combo = getattr(self.ui, name)
        self.bindSignal(
            combo, "currentIndexChanged(int)", lambda: self.parameters.set(name, combo.currentData)
        )

    def _offer(self, name: str, noneTitle: str, values: list[str]) -> None:
        """A choice that this table does not have counts as none."""
        combo = getattr(self.ui, name)
        if [combo.itemData(index) for index in range(combo.count)] != ["", *values]:
            combo.clear()
            for value in ("", *values):
                combo.addItem(value or noneTitle, value)
        combo.currentIndex = max(combo.findData(self.parameters.get(name, "")), 0)

    def _showRoc(self) -> None:
        if (notes := self.logic.lastTraining()) and (chart := notes.get("chart")):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def _report(self) -> None:
        if notes := self.logic.lastTraining():
            openInBrowser(notes.summary["report"])


@lru_cache(maxsize=1)
def _diagnosesIn(table: Path, changedAt: float) -> tuple[dict[str, list[str]], str]:
    """The values of each column that could hold diagnoses, or else what is wrong."""
    try:
        rows = read_table(table, ("fixed", "moving"))
    except (InputError, OSError) as error:
        return {}, sentence(str(error))
    names = [name for row in rows[:1] for name in row.cells]
    columns = {
        name: sorted({row.cells[name] for row in rows} - {""})
        for name in names
        if name and not name.startswith(("fixed", "moving"))
    }
    return {name: values for name, values in columns.items() if len(values) <= MOST_DIAGNOSES}, ""
