"""The DeepRegister panel."""

from typing import Any

import slicer

from ..demo import loadDemo
from ..parameters import Parameters
from ..registration import RegistrationLogic
from .atlas import AtlasSection
from .batch import BatchSection
from .check import CheckSection
from .classifier import ClassifierSection
from .classify import ClassifySection
from .correct import CorrectSection
from .model import ModelSection
from .options import AdvancedSection, InputsSection
from .pair import PairSection
from .panel import Panel
from .results import ResultsSection
from .section import Section
from .segment import SegmentSection
from .sequence import SequenceSection
from .status import StatusSection
from .train import TrainSection

MODULE_NAME = "DeepRegister"


class RegistrationPanel(Panel):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent, MODULE_NAME, RegistrationLogic(slicer.mrmlScene))
        self.status = StatusSection(self)
        self.results = ResultsSection(self)
        trainers = Section(self, "DeepRegisterTrainers.ui")
        atlas = AtlasSection(self, trainers.ui.trainersSection)
        for section in (TrainSection(self), atlas, ClassifierSection(self)):
            trainers.ui.trainersHolder.layout().addWidget(section.widget)
            self.sections.append(section)
        self.stack(
            PairSection(self),
            self.status,
            self.results,
            CheckSection(self),
            CorrectSection(self),
            InputsSection(self),
            ModelSection(self),
            AdvancedSection(self),
            SequenceSection(self),
            BatchSection(self),
            SegmentSection(self, atlas),
            ClassifySection(self),
            trainers,
        )


def openDemo() -> None:
    """Sample Data's button: the pair, shown and ready for Register."""
    with slicer.util.WaitCursor():
        inputs = loadDemo(slicer.mrmlScene)
    Parameters(slicer.mrmlScene, MODULE_NAME).setInputs(inputs)
    slicer.util.setSliceViewerLayers(inputs.fixed, inputs.moving, None, 0.5)
    slicer.app.applicationLogic().FitSliceToAll()
    slicer.util.selectModule(MODULE_NAME)
