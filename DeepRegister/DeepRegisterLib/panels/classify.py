"""One patient's probability, and the map of where the deformation departs from the healthy."""

from typing import TYPE_CHECKING, Any

import slicer

from deepregister.errors import InputError

from ..classifier import Classified, ClassifierLogic
from ..i18n import _
from ..inputs import Inputs
from ..jobs import Job
from ..nodes import Node
from .model import CardView, ModelChooser
from .section import sentence
from .status import BAD
from .task import TaskSection, figure, showTable

if TYPE_CHECKING:
    from .panel import Panel

PROMINENT = "font-weight: bold;"


class ClassifySection(TaskSection):
    """Its selectors repeat those of the registration, so the panel is about one patient."""

    def __init__(self, panel: "Panel") -> None:
        self.logic = ClassifierLogic(panel.scene)
        super().__init__(panel, "DeepRegisterClassify.ui", self.logic)
        ui = self.ui
        self._chooser = ModelChooser(self, "classifyModel", {"": _("Choose a file")})
        self._card = CardView(panel, ui.classifySection, ui.classifyModelCard, "classifier")
        self.bindNode(ui.classifyFixedSelector, "fixed")
        self.bindNode(ui.classifyMovingSelector, "moving")
        self.bindNode(ui.classifyLabelsSelector, "fixedLabels")
        ui.classifyButton.connect("clicked()", lambda: self.run(self._start, self._onClassified))
        ui.departureButton.connect("clicked()", lambda: self.watcher.attempt(self._showDeparture))

    @property
    def _pair(self) -> tuple[Node, Node]:
        return self.parameters.getNode("fixed"), self.parameters.getNode("moving")

    def whyNot(self) -> str:
        if not self._chooser.model:
            return _("Choose a classifier, or train one.")
        try:
            Inputs(*self._pair).check()
        except InputError as error:
            return sentence(str(error))
        return ""

    def refresh(self) -> None:
        self.setSubject(*self._pair, self._chooser.model)
        super().refresh()
        ui = self.ui
        self._chooser.refresh()
        self._card.show(self._chooser.model)
        ui.classifySettings.enabled = not self.isRunning
        ui.classifyButton.enabled = not self.whyNot()
        notes = self.logic.predictionOf(*self._pair) if all(self._pair) else None
        ui.prediction.visible = bool(notes) and not (self.isRunning or self.watcher.error)
        ui.departureButton.visible = ui.departureLabel.visible = bool(
            notes and notes.get("departure")
        )
        if self.hasChanged(ui.predictionTable, notes) and notes:
            self._showPrediction(notes.summary)

    def cleanup(self) -> None:
        super().cleanup()
        self._card.cleanup()

    def _start(self) -> Job:
        roles = ("fixedLabels", "fixedMask", "movingMask", "initialTransform")
        nodes = {role: self.parameters.getNode(role) for role in roles}
        device = self.parameters.get("device", "auto")
        return self.logic.startClassifying(*self._pair, self._chooser.model, **nodes, device=device)

    def _onClassified(self, result: Classified) -> None:
        """The map is shown unless the user has meanwhile chosen other scans."""
        notes = self.logic.predictionOf(*self._pair) if all(self._pair) else None
        if notes and result.departureNode and notes.get("departure") is result.departureNode:
            self._showDeparture()

    def _showDeparture(self) -> None:
        self.logic.showDeparture(*self._pair)
        slicer.app.applicationLogic().FitSliceToAll()

    def _showPrediction(self, summary: dict[str, Any]) -> None:
        ui = self.ui
        ui.predictionLabel.text = sentence(summary["message"])
        ui.predictionLabel.styleSheet = BAD if summary["probability"] is None else PROMINENT
        ui.predictionModelLabel.text = _("Classified with {model}.").format(**summary)
        ui.predictionTable.visible = bool(summary["regions"])
        rows = [
            [
                region["name"],
                figure(region["fixed_ml"], ".1f"),
                figure(region["moving_ml"], ".1f"),
                figure(region["change_percent"], "+z.1f"),
            ]
            for region in summary["regions"]
        ]
        showTable(
            ui.predictionTable,
            [_("Region"), _("Fixed (ml)"), _("Moving (ml)"), _("Change (%)")],
            rows,
        )
