"""The first screen: two scans, how far to go, and Register."""

from typing import TYPE_CHECKING

from deepregister.errors import InputError
from deepregister.settings import STAGES

from ..i18n import _
from ..jobs import Job
from .model import GENERAL_MODEL
from .section import Section, sentence, setReason, setText

if TYPE_CHECKING:
    from .main import RegistrationPanel


class PairSection(Section):
    def __init__(self, panel: "RegistrationPanel") -> None:
        super().__init__(panel, "DeepRegister.ui")
        self.bindNodes("fixed", "moving")
        self.bindButtons({s: getattr(self.ui, f"{s}Button") for s in STAGES}, "until", "deformable")
        self.ui.fastBox.connect("clicked(bool)", self._setFast)
        self.ui.registerButton.connect(
            "clicked()", lambda: panel.status.watcher.run(self._start, panel.results.present)
        )

    def refresh(self) -> None:
        super().refresh()
        self.ui.fcmButton.visible = self.ui.fcmButton.checked  # only a preset asks for it
        self.ui.fastBox.enabled = self.ui.deformableButton.checked
        self.ui.fastBox.checked = not self.parameters.get("refine", True)
        setReason(self.ui.registerButton, self.ui.reasonLabel, whyNotRegister(self))
        setText(self.ui.extrasLabel, self._extras())

    def _setFast(self, isFast: bool) -> None:
        """The bundled model comes and goes with the tick; a model of the user's stays."""
        if self.parameters.get("model", "") in (None, "", GENERAL_MODEL):
            self.parameters.set("model", GENERAL_MODEL if isFast else "")
        self.parameters.set("refine", not isFast)

    def _start(self) -> Job:
        return self.panel.logic.start(
            settings=self.parameters.settings(),
            keepStages=self.parameters.get("keepStages", False),
            inverse=self.parameters.get("inverse", False),
            **vars(self.parameters.inputs()),
        )

    def _extras(self) -> str:
        """What steers the result from within the folded sections."""
        inputs = self.parameters.inputs()
        model = self.parameters.get("model", "")
        isSaidByFast = model == GENERAL_MODEL and self.ui.fastBox.checked
        usesModel = model and self.ui.deformableButton.checked and not isSaidByFast
        extras = [
            text
            for text, isUsed in (
                (_("an initial transform"), inputs.initialTransform),
                (_("a fixed mask"), inputs.fixedMask),
                (_("a moving mask"), inputs.movingMask),
                (_("a box"), inputs.box),
                (_("rigid structures"), inputs.keepRigid),
                (_("guides"), inputs.fixedGuides),
                (_("another stiffness"), self.parameters.get("stiffness", "normal") != "normal"),
                (_("a trained model"), usesModel),
            )
            if isUsed
        ]
        return _("Also in use: {things}.").format(things=", ".join(extras)) if extras else ""


def whyNotRegister(section: Section) -> str:
    if section.panel.status.isBusy:
        return _("Wait for the job to end, or cancel it.")
    try:
        section.parameters.inputs().check()
        section.parameters.settings()
    except InputError as error:
        return sentence(str(error))
    return ""
