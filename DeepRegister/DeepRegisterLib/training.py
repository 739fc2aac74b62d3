"""Training a registration network from Slicer."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from deepregister.training.settings import TrainingSettings

from .dependencies import requireReady
from .i18n import _
from .jobs import Job, Worker
from .nodes import Node, Scene
from .nodes.tables import fillChart, plotColumn, writeTable
from .outputs import AFTER_COLOR, BEFORE_COLOR
from .record import KIND_ATTRIBUTE, Record, addRecordNode, recordNodes

KIND = "Training"


def hasCheckpoint(model: Path) -> bool:
    """Whether the training of this model can be resumed."""
    return os.path.isfile(f"{model}.checkpoint")  # noqa: PTH113  (it never raises)


class TrainingLogic:
    """It has a worker of its own, so that registrations need not wait for hours."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.worker = Worker()

    def train(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """`start`, and wait for the summary. Its `model` is the file to register with."""
        job = self.start(*arguments, **options)
        summary = job.wait()
        self.plotLoss(job)
        return summary

    def start(
        self,
        data: str | os.PathLike[str],
        model: str | os.PathLike[str],
        settings: TrainingSettings | None = None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Job[dict[str, Any]]:
        """`data` is a folder of scans or a table of pairs; `options` are single settings."""
        requireReady()
        arguments = {
            "data": Path(data).expanduser().absolute(),
            "output": Path(model).expanduser().absolute(),
            "settings": replace(settings or TrainingSettings(), **options),
            "resume": resume,
            "overwrite": overwrite,
        }

        def finish(summary: dict[str, Any]) -> dict[str, Any]:
            self.worker.stopIfIdle()  # gives the scans' memory back
            return summary

        return Job(self.worker, "train", arguments, finish)

    def stop(self, job: Job) -> None:
        """Have the job save the model and a checkpoint, and end."""
        self.worker.askToStop(job)

    def plotLoss(self, job: Job) -> Node:
        """Bring the chart node of the losses up to date."""
        nodes = [n for n in recordNodes(self.scene) if n.GetAttribute(KIND_ATTRIBUTE) == KIND]
        record = Record(nodes[0] if nodes else addRecordNode(self.scene, KIND))
        curves = []
        for key, title, color in (
            ("training_loss", _("Training loss"), BEFORE_COLOR),
            ("validation_loss", _("Validation loss"), AFTER_COLOR),
        ):
            losses = {u["step"]: u[key] for u in job.updates if u.get(key) is not None}
            table = record.output(f"{key}_table", "vtkMRMLTableNode", title)
            writeTable(table, {_("Step"): list(losses), _("Loss"): list(losses.values())})
            curve = record.output(
                f"{key}_curve", "vtkMRMLPlotSeriesNode", _("{loss} curve").format(loss=title)
            )
            plotColumn(curve, table, 0, 1, curve.PlotTypeScatter, color)
            curves.append(curve)
        chart = record.output("chart", "vtkMRMLPlotChartNode", _("Loss plot"))
        fillChart(chart, curves, _("Training"), _("Step"), _("Loss"))
        return chart
