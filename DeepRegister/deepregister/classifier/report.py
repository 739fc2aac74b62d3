"""The classifier's report: one page with the ROC curve, the figures and what the model weighs."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import __version__
from ..files.atomic import write_text
from ..templates import template
from .model import Model
from .patients import Diagnoses
from .regional import RegionalClassifier

if TYPE_CHECKING:
    from .validation import Validation

HEAVIEST = 8


def write_report(
    path: Path,
    model: Model,
    validation: "Validation",
    inputs: np.ndarray,
    diagnoses: Diagnoses,
    notes: list[str],
) -> None:
    page = template("classifier/report.html").render(
        validation=validation,
        card=asdict(model.card) | {"validation": ""},
        settings=model.settings,
        registration=model.procedure.settings_for_the_record(),
        heaviest=_heaviest(model, inputs, diagnoses.diseased),
        notes=notes,
        version=__version__,
    )
    write_text(path, page)


def _heaviest(model: Model, inputs: np.ndarray, diseased: np.ndarray) -> list[dict[str, Any]]:
    """The statistics with the largest weights towards disease, and each group's quartiles."""
    if not isinstance(model.classifier, RegionalClassifier):
        return []
    rows, weights = [], model.classifier.weights
    for place in np.argsort(-weights)[: min(HEAVIEST, np.count_nonzero(weights > 1e-6))]:
        downwards, index = divmod(int(place), len(model.statistics))
        rows.append(
            {
                "name": model.statistics[index],
                "side": "below" if downwards else "above",
                "weight": weights[place],
                "quartiles": [
                    np.percentile(inputs[group, index], [25, 50, 75])
                    for group in (~diseased, diseased)
                ],
            }
        )
    return rows
