"""Corrections: stiffness, a box, rigid structures and guides."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from deepregister.settings import RegistrationSettings

from ..i18n import _
from ..inputs import CORRECTIONS, RIGID_NAMES, Inputs
from ..jobs import Job
from ..result import Result
from ..steering import addBox, addGuideLists, placeGuide
from .pair import whyNotRegister
from .section import Section, setText
from .segmentlist import SegmentList
from .status import BAD

if TYPE_CHECKING:
    from .main import RegistrationPanel

CHOSEN_SETTINGS = ("stiffness", "similarity", "rigid_method", "device")


class CorrectSection(Section):
    """It also repeats the message of its own jobs, as the panel's top may be out of sight."""

    panel: "RegistrationPanel"

    def __init__(self, panel: "RegistrationPanel") -> None:
        super().__init__(panel, "DeepRegisterCorrect.ui")
        ui, self._watcher = self.ui, panel.status.watcher
        self.bindSettings(RegistrationSettings)
        self.bindNodes("box", "fixedGuides", "movingGuides")
        self._rigid = SegmentList(self, "keepRigid", ui.rigidList, RIGID_NAMES, tickVisible=False)
        ui.correctErrorLabel.styleSheet = BAD
        ui.addBoxButton.connect("clicked()", self._addBox)
        ui.placeFixedButton.connect("clicked()", lambda: self._place("fixed"))
        ui.placeMovingButton.connect("clicked()", lambda: self._place("moving"))
        ui.correctButton.connect("clicked()", lambda: self._correct("deformable"))
        ui.alignInBoxButton.connect("clicked()", lambda: self._correct("rigid"))
        ui.undoButton.connect("clicked()", lambda: self._run(panel.logic.startUndo))

    def refresh(self) -> None:
        super().refresh()
        self._rigid.refresh()
        ui, result, inputs = self.ui, self.panel.result, self.parameters.inputs()
        reason = (
            whyNotRegister(self)
            if result
            else _("Register first: a correction starts from the result.")
        )
        isStiffnessChosen = ui.stiffness.currentData != RegistrationSettings.stiffness
        isInUse = isStiffnessChosen or any(getattr(inputs, role) for role in CORRECTIONS)
        self.widget.visible = result is not None or isInUse
        ui.addBoxButton.enabled = inputs.fixed is not None
        ui.placeRow.enabled = bool(result) and not self.panel.status.isBusy
        ui.correctButton.enabled = not reason
        ui.alignInBoxButton.enabled = not reason and inputs.box is not None
        ui.undoButton.enabled = (
            bool(result and result.uncorrectedNode) and not self.panel.status.isBusy
        )
        setText(ui.correctLabel, reason or _awaited(inputs) or _outcome(result))
        setText(ui.correctErrorLabel, self._watcher.error if self._watcher.owner is self else "")

    def _addBox(self) -> None:
        self.parameters.setNode("box", addBox(self.parameters.getNode("fixed")))

    def _place(self, side: str) -> None:
        def place() -> None:
            roles = "fixedGuides", "movingGuides"
            if not any(map(self.parameters.getNode, roles)):
                for role, node in zip(roles, addGuideLists(self.panel.scene), strict=True):
                    self.parameters.setNode(role, node)
            self.panel.results.exit()  # a flicker would change the scan under the pointer
            self.parameters.set("before", False)
            if result := self.panel.result:
                placeGuide(result, side, *map(self.parameters.getNode, roles))

        self._watcher.attempt(place, self)

    def _correct(self, until: str) -> None:
        def start(result: Result) -> Job:
            settings = self.parameters.settings()
            options: dict[str, Any] = {name: getattr(settings, name) for name in CHOSEN_SETTINGS}
            options["inverse"] = self.parameters.get("inverse", False)
            return self.panel.logic.startCorrection(
                result, until=until, **options, **vars(self.parameters.inputs())
            )

        self._run(start)

    def _run(self, start: Callable[[Result], Job]) -> None:
        if result := self.panel.result:
            self._watcher.run(lambda: start(result), self.panel.results.present, self)


def _awaited(inputs: Inputs) -> str:
    lists = inputs.fixedGuides, inputs.movingGuides
    fixed, moving = (node.GetNumberOfDefinedControlPoints() if node else 0 for node in lists)
    return _("A guide still lacks its partner.") if fixed != moving else ""


def _outcome(result: Result | None) -> str:
    summary = result.summary if result else {}
    guides, parts = summary.get("guides"), []
    if (summary.get("corrections") or {}).get("from_previous"):
        parts.append(_("The result has been corrected."))
    if guides and guides["count"]:
        text = _("Guide pairs used: {count}. The largest miss is {largest_miss_mm:.1f} mm.")
        parts.append(text.format(**guides))
    return " ".join(parts)
