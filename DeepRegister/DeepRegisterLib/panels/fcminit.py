"""The FCMInit panel."""

from typing import Any

import slicer

from ..alignment import REFINEMENTS, AlignmentLogic
from ..i18n import _
from ..jobs import Job
from ..parameters import Parameters
from ..placement import Placement
from ..result import Result
from ..views import ResultViews
from .main import MODULE_NAME
from .pair import whyNotRegister
from .panel import Panel
from .section import Section, setReason
from .status import StatusSection

DEFAULT_REFINEMENT = "mutual_information"


class AlignmentPanel(Panel):
    logic: AlignmentLogic

    def __init__(self, parent: Any, uiFolder: str) -> None:
        super().__init__(parent, "FCMInit", AlignmentLogic(slicer.mrmlScene))
        self.status = StatusSection(self)
        self.pose = PoseSection(self, f"{uiFolder}/FCMInitPose.ui")
        self.stack(AlignSection(self, f"{uiFolder}/FCMInit.ui"), self.status, self.pose)


class AlignSection(Section):
    panel: AlignmentPanel

    def __init__(self, panel: AlignmentPanel, uiFile: str) -> None:
        super().__init__(panel, uiFile)
        self.bindNodes("fixed", "moving")
        self.bindChoice(self.ui.refinement, "refinement", DEFAULT_REFINEMENT, REFINEMENTS)
        self.ui.alignButton.connect(
            "clicked()", lambda: panel.status.watcher.run(self._start, panel.pose.present)
        )

    def refresh(self) -> None:
        super().refresh()
        setReason(self.ui.alignButton, self.ui.reasonLabel, whyNotRegister(self))

    def _start(self) -> Job:
        inputs, refinement = self.parameters.inputs(), self.ui.refinement.currentData
        return self.panel.logic.startAlignment(inputs.fixed, inputs.moving, refinement)


class PoseSection(Section):
    def __init__(self, panel: AlignmentPanel, uiFile: str) -> None:
        super().__init__(panel, uiFile)
        attempt = panel.status.watcher.attempt
        buttons = {True: self.ui.beforeButton, False: self.ui.afterButton}
        self.bindButtons(buttons, "before", False, lambda: attempt(self._show))
        self.ui.handOverButton.connect("clicked()", lambda: attempt(self._handOver))

    def present(self, result: Result) -> None:
        self.parameters.set("before", False)
        self._show()
        self.panel.fitViews(result)
        ResultViews(result).jumpToCentroid()

    def refresh(self) -> None:
        super().refresh()
        result = self.panel.result
        self.widget.visible = bool(result and result.transformNode)
        self.ui.poseControls.enabled = not self.panel.status.isBusy
        motion = AlignmentLogic.motionOf(result) if result else None
        if motion is None:
            self.ui.rotationLabel.text = self.ui.shiftLabel.text = _("Not searched.")
            return
        angles = _("{3:.1f}° in all; {0:z.1f}° about R, {1:z.1f}° about A, {2:z.1f}° about S")
        self.ui.rotationLabel.text = angles.format(*motion.anglesDeg, motion.totalDeg)
        shift = _("R {0:z.1f} mm, A {1:z.1f} mm, S {2:z.1f} mm")
        self.ui.shiftLabel.text = shift.format(*motion.shiftMm)

    def _show(self) -> None:
        if result := self.panel.result:
            ResultViews(result).show("overlay", self.parameters.get("before", False))

    def _handOver(self) -> None:
        if result := self.panel.result:
            Placement(result.inputs, result).checkUnmoved()  # or the start would count twice
            parameters = Parameters(self.panel.scene, MODULE_NAME)
            parameters.setScan("fixed", result.inputs.fixed)
            parameters.setScan("moving", result.inputs.moving)
            parameters.setNode("initialTransform", result.transformNode)
            slicer.util.selectModule(MODULE_NAME)
