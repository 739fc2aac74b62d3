"""Trains DeepAtlas."""

import itertools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepregister.atlas.settings import AtlasSettings

from ..atlas import AtlasLogic
from ..i18n import _
from ..jobs import Job
from ..nodes import Node
from .examples import ExampleList
from .model import HIPPOCAMPUS_MODEL, ModelChooser, bundled
from .trainer import TrainerSection

if TYPE_CHECKING:
    from .panel import Panel

PREFIX = "atlas_"  # of the settings' controls and parameters


class AtlasSection(TrainerSection):
    def __init__(self, panel: "Panel", outerFold: Any) -> None:
        self.logic, self._outerFold = AtlasLogic(panel.scene), outerFold
        super().__init__(panel, "DeepRegisterAtlas.ui", "atlas", self.logic)
        self.examples = ExampleList(panel, self.ui.examplesHolder)
        choices = {"": _("Nothing: a new model"), **bundled(HIPPOCAMPUS_MODEL)}
        self._start = ModelChooser(self, "atlasStart", choices)
        self.bindPath("atlasData", self.askFolder)
        self.bindSettings(AtlasSettings, PREFIX)
        self.ui.allScansButton.connect("clicked()", self.examples.addAll)

    def whyNoOutlines(self) -> str:
        if self.parameters.get("atlasData", "").strip() and not self.path("atlasData"):
            return _("Give the whole path of the folder.")
        hasOutlines = any(labels for _scan, labels in self.examples.chosen())
        reason = _("Choose a scan and its segments, or a folder that has labels.")
        return self.examples.whyNot() or ("" if hasOutlines or self.path("atlasData") else reason)

    def whyNot(self) -> str:
        return self.whyNoOutlines() or super().whyNot()

    def refresh(self) -> None:
        self.examples.refresh()
        self._start.refresh()
        super().refresh()

    def canResume(self, model: Path) -> bool:
        return os.path.isfile(model)  # noqa: PTH113  (it never raises)

    def start(self, model: Path, resume: bool, overwrite: bool) -> Job:
        return self.logic.start(
            self.path("atlasData"),
            model,
            examples=self.examples.chosen(),
            startFrom=None if resume else self._start.model or None,
            resume=resume,
            overwrite=overwrite,
            **self.chosen(AtlasSettings, PREFIX),
        )

    def useModel(self, model: Path) -> str:
        self.parameters.set("segmentModel", str(model))
        return _("Segment now uses this model. To register with it, choose it under Model.")

    def learnFrom(self, scan: Node, labels: Node, model: str, folder: str) -> None:
        """Prepare to train on from `model`, which stays as it is, with one more outlined scan."""
        self.message = ""
        self.examples.add(scan, labels)
        self.parameters.set("atlasStart", model)
        if not self.path("atlasData"):
            self.parameters.set("atlasData", folder)
        if self.output is None or self.output == Path(model):
            beside = Path(model) if Path(model).is_absolute() else Path(folder).parent / model
            self.parameters.set("atlasOutput", str(_nextFree(beside)))
        self._outerFold.collapsed = self.ui.atlasSection.collapsed = False


def _nextFree(model: Path) -> Path:
    """`knee-2` after `knee`, and `knee-3` after that."""
    stem = re.sub(r"-\d$", "", model.stem)
    paths = (model.with_name(f"{stem}-{number}.safetensors") for number in itertools.count(2))
    return next(path for path in paths if not path.exists())
