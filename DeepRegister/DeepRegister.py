"""Slicer's entry point. It runs at every start, so everything else is imported on first use."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class DeepRegister(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("DeepRegister")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.contributors = ["The DeepRegister developers"]
        parent.helpText = _(
            "<p>Choose a fixed and a moving scan, and press <b>Register</b>. The scans may start "
            "in any pose, and are not changed: the transform and the registered scan are new "
            "nodes. To try it, open <i>Breathing chest</i> in Sample Data.</p>"
            "<p>This is research software, not a medical device. Your scans never leave this "
            "computer.</p>"
        )
        parent.acknowledgementText = _(
            "The rigid start follows Chen, Liu and Lei; the network follows Christodoulidis et "
            "al., MICCAI 2018."
        )
        slicer.app.connect("startupCompleted()", self.registerSampleData)
        slicer.app.connect("startupCompleted()", _watchScene)

    def registerSampleData(self) -> None:
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="DeepRegister",
            sampleName=_("Breathing chest"),
            uris=[],
            fileNames=[],
            nodeNames=[],
            customDownloader=_openDemo,
            thumbnailFileName=self.resourcePath("Icons/DeepRegisterDemo.png"),
        )


def _watchScene() -> None:
    from DeepRegisterLib.record import forgetDeletedScans

    forgetDeletedScans(slicer.mrmlScene)


def _openDemo(source: Any) -> None:
    from DeepRegisterLib.panels.main import openDemo

    openDemo()


class DeepRegisterWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from DeepRegisterLib.panels.main import RegistrationPanel

        super().setup()
        self.panel = RegistrationPanel(self.parent)
        self.logic = self.panel.logic  # for slicer.util.getModuleLogic

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class DeepRegisterTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        from DeepRegisterLib import selftests

        self.checks = selftests
        selftests.prepare(self)

    def runTest(self) -> None:
        for test in (
            self.test_affine,
            self.test_cnn,
            self.test_pyramid,
            self.test_deformable,
            self.test_correction,
            self.test_sequence,
            self.test_segmentation,
        ):
            self.setUp()
            test()
        self.delayDisplay("DeepRegister's tests passed")

    def test_affine(self) -> None:
        self.checks.checkAffine(self)

    def test_cnn(self) -> None:
        self.checks.checkNetwork(self, "published")

    def test_pyramid(self) -> None:
        self.checks.checkNetwork(self, "pyramid")

    def test_segmentation(self) -> None:
        self.checks.checkSegmentation(self)

    def test_deformable(self) -> None:
        self.checks.checkDeformable(self)

    def test_correction(self) -> None:
        self.checks.checkCorrection(self)

    def test_sequence(self) -> None:
        self.checks.checkSequence(self)
