"""Training from Slicer."""

from dataclasses import replace
from typing import Any

from deepregister.training.settings import TrainingSettings

from .background import BackgroundLogic, PathLike, absolute
from .i18n import _
from .jobs import Job
from .nodes import Node
from .nodes.tables import fillChart, plotColumn, writeTable
from .outputs import AFTER_COLOR, BEFORE_COLOR


class TrainerLogic(BackgroundLogic):
    """A subclass's `start` returns a job whose updates hold the losses."""

    def train(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """`start`, and wait for the summary. Its `model` is the file that was written."""
        job = self.start(*arguments, **options)
        summary = job.wait()
        self.plotLoss(job)
        return summary

    def start(self, *arguments: Any, **options: Any) -> Job[dict[str, Any]]:
        raise NotImplementedError

    def lossTitles(self) -> tuple[str, str]:
        return _("Training loss"), _("Validation loss")

    def plotLoss(self, job: Job) -> Node:
        """Bring the chart node of the losses up to date."""
        record, curves = self._record(), []
        keys, colors = ("training_loss", "validation_loss"), (BEFORE_COLOR, AFTER_COLOR)
        for key, title, color in zip(keys, self.lossTitles(), colors, strict=True):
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


class TrainingLogic(TrainerLogic):
    """Trains a registration network."""

    kind = "Training"

    def start(
        self,
        data: PathLike,
        model: PathLike,
        settings: TrainingSettings | None = None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Job[dict[str, Any]]:
        """`data` is a folder of scans or a table of pairs; `options` are single settings."""
        arguments = {
            "data": absolute(data),
            "output": absolute(model),
            "settings": replace(settings or TrainingSettings(), **options),
            "resume": resume,
            "overwrite": overwrite,
        }
        return self._startLong("training.train", arguments, dict)
