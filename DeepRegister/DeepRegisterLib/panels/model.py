"""Choosing a model, and reading its card."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt

from deepregister.settings import RegistrationSettings

from .. import dependencies
from ..background import PathLike, startCard
from ..i18n import _
from .section import Section, setText
from .status import BAD
from .watcher import Watcher

if TYPE_CHECKING:
    from .panel import Panel

GENERAL_MODEL, HIPPOCAMPUS_MODEL = "general", "hippocampus"


def bundled(*names: str) -> dict[str, str]:
    return {name: _("Bundled: {model}").format(model=name) for name in names}


def modelFilter() -> str:
    return _("Models") + " (*.safetensors)"


class ModelChooser:
    """Ties the combo box `name`, and the button `<name>Button`, to the parameter `name`.

    `choices` are titles by value, with the default first. Files join them as they are chosen.
    """

    def __init__(self, section: Section, name: str, choices: Mapping[str, str]) -> None:
        self._section, self._name, self._default = section, name, next(iter(choices))
        self._combo = getattr(section.ui, name)
        for value, title in choices.items():
            self._combo.addItem(title, value)
        section.bindSignal(
            self._combo,
            "currentIndexChanged(int)",
            lambda: section.parameters.set(name, self._combo.currentData),
        )
        getattr(section.ui, f"{name}Button").connect("clicked()", self._browse)

    @property
    def model(self) -> str:
        return self._section.parameters.get(self._name, self._default) or ""

    def refresh(self) -> None:
        combo, path = self._combo, Path(self.model)
        if combo.findData(self.model) < 0:
            combo.addItem(
                _("{file} in {folder}").format(file=path.name, folder=path.parent), self.model
            )
        combo.currentIndex = combo.findData(self.model)

    def _browse(self) -> None:
        nameFilter = f"{modelFilter()};;" + _("All files") + " (*)"
        parent = self._section.widget
        if path := qt.QFileDialog.getOpenFileName(parent, _("Choose a model"), "", nameFilter):
            self._section.parameters.set(self._name, path)


class CardView:
    """Shows a model's card in `label`, or why the worker's module `task` cannot use the model.

    The worker reads it, as Slicer does not ship safetensors, and only once `fold` is open.
    """

    def __init__(self, panel: "Panel", fold: Any, label: Any, task: str) -> None:
        self._fold, self._label, self._task = fold, label, task
        self._watcher = Watcher(panel.parent, panel.refresh, lambda job: None)
        self._asked: tuple[str, float] | None = None
        self._card = ""
        fold.connect("contentsCollapsed(bool)", lambda: panel.refresh())

    def show(self, model: str) -> None:
        watcher, wanted = self._watcher, (model, changedAt(model))
        if wanted != self._asked and not (watcher.job or self._fold.collapsed):
            self._card, watcher.error = "", ""
            if model and (dependencies.missing() or dependencies.needsRestart()):
                setText(self._label, _("The card needs packages that the first run installs."))
                return
            self._asked = wanted
            if model:
                watcher.run(lambda: startCard(self._task, model), self._onRead)
        self._label.styleSheet = BAD if watcher.error else ""
        setText(
            self._label, _("Reading the model…") if watcher.job else watcher.error or self._card
        )

    def cleanup(self) -> None:
        self._watcher.cancel()

    def _onRead(self, card: str) -> None:
        self._card = card


class ModelSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterModel.ui")
        choices = {"": _("None needed"), **bundled(GENERAL_MODEL, HIPPOCAMPUS_MODEL)}
        self._chooser = ModelChooser(self, "model", choices)
        self._card = CardView(panel, self.ui.modelSection, self.ui.modelCard, "training")
        for name in ("refine", "network_only"):
            self.bindValue(getattr(self.ui, name), name, getattr(RegistrationSettings, name))

    def refresh(self) -> None:
        super().refresh()
        self._chooser.refresh()
        self._card.show(self._chooser.model)
        isDeformable = self.parameters.get("until", "deformable") == "deformable"
        self.ui.modelControls.enabled = isDeformable
        self.ui.modelReasonLabel.visible = not isDeformable

    def cleanup(self) -> None:
        self._card.cleanup()


def changedAt(model: PathLike) -> float:
    """Training may replace a file under the same name."""
    return os.path.getmtime(model) if os.path.isfile(model) else 0  # noqa: PTH113, PTH204
