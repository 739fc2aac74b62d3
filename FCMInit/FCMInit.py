"""Slicer's entry point. The code is in DeepRegisterLib, beside the DeepRegister module."""

from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class FCMInit(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("FCMInit")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.dependencies = ["DeepRegister"]
        parent.contributors = ["The DeepRegister developers"]
        parent.helpText = _(
            "<p>Aligns two scans rigidly from any starting pose, also across modalities. It finds "
            "each object's centroid and axes by fuzzy C-means clustering, tries the poses that "
            "they suggest, and refines the best.</p>"
            "<p>This is research software, not a medical device.</p>"
        )
        parent.acknowledgementText = _("The 2D method is that of Chen, Liu and Lei.")


class FCMInitWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from DeepRegisterLib.panels.fcminit import AlignmentPanel

        super().setup()
        self.panel = AlignmentPanel(self.parent, self.resourcePath("UI"))
        self.logic = self.panel.logic  # for slicer.util.getModuleLogic

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class FCMInitTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        from DeepRegisterLib import selftests

        self.checks = selftests
        selftests.prepare(self)

    def runTest(self) -> None:
        for test in (self.test_start_alone, self.test_icp, self.test_mutual_information):
            self.setUp()
            test()
        self.delayDisplay("FCMInit's tests passed")

    def test_start_alone(self) -> None:
        self.checks.checkRigid(self, "none", toleranceMm=4)

    def test_icp(self) -> None:
        self.checks.checkRigid(self, "icp", toleranceMm=1)

    def test_mutual_information(self) -> None:
        self.checks.checkRigid(self, "mutual_information", toleranceMm=1)
