"""The folded sections: masks and landmarks, and advanced settings."""

from typing import TYPE_CHECKING

import qt

from deepregister.files.presets import read_preset, write_preset
from deepregister.settings import RegistrationSettings

from ..i18n import _
from ..inputs import CLASSES, CORRECTIONS, FOLLOWERS
from .section import Section

if TYPE_CHECKING:
    from .panel import Panel


class InputsSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterInputs.ui")
        self.bindNodes(*(role for role in CLASSES if role not in ("fixed", "moving", *CORRECTIONS)))
        self.bindNodeList(FOLLOWERS)
        self.ui.moveButton.connect("clicked()", self._move)

    def refresh(self) -> None:
        super().refresh()
        self.ui.moveButton.visible = self.panel.result is not None
        hasFollowers = bool(self.parameters.getNodes(FOLLOWERS))
        self.ui.moveButton.enabled = hasFollowers and not self.panel.status.isBusy

    def _move(self) -> None:
        if result := self.panel.result:
            self.panel.status.watcher.run(
                lambda: self.panel.logic.startMoving(result, self.parameters.getNodes(FOLLOWERS)),
                lambda copies: None,
            )


class AdvancedSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterAdvanced.ui")
        self.bindSettings(RegistrationSettings)
        self.bindValue(self.ui.keepStages, "keepStages", False)
        self.bindValue(self.ui.inverse, "inverse", False)
        self._filter = _("Presets") + " (*.json)"
        attempt = panel.status.watcher.attempt
        self.ui.loadPresetButton.connect("clicked()", lambda: attempt(self._load))
        self.ui.savePresetButton.connect("clicked()", lambda: attempt(self._save))
        self.ui.defaultsButton.connect(
            "clicked()", lambda: self.parameters.setSettings(RegistrationSettings())
        )

    def _load(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(
            self.widget, _("Load a preset"), "", self._filter
        ):
            self.parameters.setSettings(read_preset(path))

    def _save(self) -> None:
        settings = self.parameters.settings()
        if path := self.askSavePath(_("Save the preset"), "preset.json", self._filter):
            write_preset(settings, path)
