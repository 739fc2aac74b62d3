"""The healthy/diseased classifier, and one patient's map of departure from the healthy."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from deepregister.classifier.settings import ClassifierSettings
from deepregister.errors import InputError
from deepregister.geometry.image import Image
from deepregister.settings import RegistrationSettings

from .background import BackgroundLogic, Notes, PathLike, absolute, modelArgument, withModelPath
from .cases import readAsStored, relativeTo, show
from .dependencies import requireReady
from .i18n import _
from .inputs import Inputs
from .jobs import Job, sharedWorker
from .nodes import Node
from .nodes.segments import readMask
from .nodes.space import between, chained, toWorld
from .nodes.tables import fillChart, plotColumn, writeColors, writeTable
from .nodes.transforms import readChain
from .nodes.volumes import gridOfVolume, setWindow, writeVolume
from .outputs import AFTER_COLOR, JACOBIAN_COLORS

CHANCE_COLOR = (0.6, 0.6, 0.6)
USUAL_DEVIATIONS, MOST_DEVIATIONS = 2, 5


@dataclass(frozen=True)
class Classified:
    """Scans that do not match have neither a probability nor a map."""

    probability: float | None
    message: str
    regions: list[dict[str, Any]]
    departureNode: Node | None


class ClassifierLogic(BackgroundLogic):
    """
    >>> logic = ClassifierLogic(slicer.mrmlScene)
    >>> logic.train("pairs.csv", "heart.safetensors", target="group", healthy="NOR")
    >>> logic.classify(diastole, systole, "heart.safetensors", fixedLabels=outlines).probability
    """

    kind = "Classifier"

    def train(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """`start`, and wait for the summary. Its `validation` holds the statistics."""
        return self.start(*arguments, **options).wait()

    def start(
        self,
        table: PathLike,
        model: PathLike,
        settings: ClassifierSettings | None = None,
        *,
        registration: RegistrationSettings | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Job[dict[str, Any]]:
        settings = replace(settings or ClassifierSettings(), **options)
        arguments = {
            "table": absolute(table),
            "output": absolute(model),
            "settings": replace(settings, atlas=modelArgument(settings.atlas)),
            "registration": registration and withModelPath(registration),
            "overwrite": overwrite,
        }
        return self._startLong("classifier.train", arguments, self._keep)

    def lastTraining(self) -> Notes | None:
        """It has the training's summary, and the output `chart`: the ROC curve."""
        return self._find()

    def classify(self, *arguments: Any, **options: Any) -> Classified:
        """`startClassifying`, and wait for the result."""
        return self.startClassifying(*arguments, **options).wait()

    def startClassifying(
        self,
        fixed: Node,
        moving: Node,
        model: PathLike,
        fixedLabels: Node | None = None,
        fixedMask: Node | None = None,
        movingMask: Node | None = None,
        initialTransform: Node | None = None,
        device: str = "auto",
    ) -> Job[Classified]:
        """The scans are taken as stored: a transform over one would be taken for deformation."""
        Inputs(fixed, moving).check()
        requireReady()
        start = initialTransform and chained(toWorld(fixed), between(None, initialTransform))
        arguments = {
            "initial": start and readChain(start, gridOfVolume(fixed)),
            "fixed": readAsStored(fixed, fixedLabels),
            "moving": readAsStored(moving),
            "fixedMask": fixedMask and readMask(fixedMask, relativeTo(fixed, fixedMask), fixed),
            "movingMask": movingMask
            and readMask(movingMask, relativeTo(moving, movingMask), moving),
            "model": modelArgument(model),
            "device": device,
        }

        def finish(reply: tuple[dict[str, Any], Image | None]) -> Classified:
            summary, departure = reply
            record = self._record("Patient", fixed=fixed, moving=moving)
            record.summary = summary | {"model": Path(model).name}
            node = departure and _writeDeparture(record, departure, fixed)
            record.removeUnwritten()
            return Classified(**summary, departureNode=node)

        return Job(sharedWorker(), "classifier.classify", arguments, finish, [fixed, moving])

    def predictionOf(self, fixed: Node, moving: Node) -> Notes | None:
        """Its summary holds the `probability`, `message`, `regions` and the `model`'s name."""
        return self._find("Patient", fixed=fixed, moving=moving)

    def showDeparture(self, fixed: Node, moving: Node) -> None:
        record = self.predictionOf(fixed, moving)
        if not (node := record and record.get("departure")):
            raise InputError(_("This pair has no departure map; classify it first."))
        show(fixed, node)
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
        legend.SetTitleText(_("SD"))
        legend.SetLabelFormat("%.1f")

    def _keep(self, summary: dict[str, Any]) -> dict[str, Any]:
        if validation := summary["validation"]:
            record = self._record()
            record.summary = summary
            _writeRoc(record, validation["roc"])
        return summary


def _writeRoc(record: Notes, roc: dict[str, list[float]]) -> None:
    titles, curves = (_("1 − specificity"), _("Sensitivity")), []
    for role, title, values, color in (
        (
            "roc",
            _("Cross-validated"),
            (roc["false_positive_rate"], roc["sensitivity"]),
            AFTER_COLOR,
        ),
        ("chance", _("Chance"), ([0, 1], [0, 1]), CHANCE_COLOR),
    ):
        name = _("ROC points: {curve}").format(curve=title)
        table = record.output(f"{role}Table", "vtkMRMLTableNode", name)
        writeTable(table, dict(zip(titles, values, strict=True)))
        curves.append(record.output(role, "vtkMRMLPlotSeriesNode", title))
        plotColumn(curves[-1], table, 0, 1, curves[-1].PlotTypeScatter, color)
    chart = record.output("chart", "vtkMRMLPlotChartNode", _("ROC curve"))
    fillChart(chart, curves, _("ROC curve"), *titles)


def _writeDeparture(record: Notes, departure: Image, fixed: Node) -> Node:
    name = _("{scan}: departure from healthy").format(scan=fixed.GetName())
    node = record.output("departure", "vtkMRMLScalarVolumeNode", name)
    writeVolume(node, departure)
    node.SetAndObserveTransformNodeID(fixed.GetTransformNodeID())
    setWindow(node, -MOST_DEVIATIONS, MOST_DEVIATIONS)
    deviations = np.linspace(-MOST_DEVIATIONS, MOST_DEVIATIONS, 256)
    stops = [-MOST_DEVIATIONS, 0, MOST_DEVIATIONS]
    ramp = np.transpose([np.interp(deviations, stops, channel) for channel in JACOBIAN_COLORS.T])
    ramp[:, 3] = np.abs(deviations) >= USUAL_DEVIATIONS
    colors = record.output("colors", "vtkMRMLColorTableNode", _("Departure colours"))
    writeColors(colors, ramp)
    node.GetDisplayNode().SetAndObserveColorNodeID(colors.GetID())
    return node
