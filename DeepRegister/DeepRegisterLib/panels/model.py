"""The model that Register uses."""

from typing import TYPE_CHECKING

import qt

from deepregister.settings import RegistrationSettings

from ..i18n import _
from .section import Section

if TYPE_CHECKING:
    from .panel import Panel


class ModelSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterModel.ui")
        self.bindSettings(RegistrationSettings)
        self.ui.browseModelButton.connect("clicked()", self._browse)

    def refresh(self) -> None:
        super().refresh()
        isDeformable = self.parameters.get("until", "deformable") == "deformable"
        self.ui.modelControls.enabled = isDeformable
        self.ui.modelReasonLabel.visible = not isDeformable

    def _browse(self) -> None:
        nameFilter = _("Models") + " (*.safetensors);;" + _("All files") + " (*)"
        path = qt.QFileDialog.getOpenFileName(self.widget, _("Choose a model"), "", nameFilter)
        if path:
            self.parameters.set("model", path)
