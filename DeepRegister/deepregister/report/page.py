"""Fills the report's template. Everything that comes from the user is escaped there."""

from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np

from ..evaluation.evidence import Evaluation
from ..geometry.grid import apply_matrix
from ..templates import template
from .pictures import DOUBT_COLORS, VOLUME_COLORS
from .views import render_views

if TYPE_CHECKING:
    from ..result import RegistrationResult

MOST_ROWS = 500
STAGE_TITLES = {"fcm": "Start (FCM)", "deformable": "Deformable refinement"}


def render_report(
    result: "RegistrationResult", evaluation: Evaluation, summary: dict[str, Any]
) -> str:
    """`summary` is the content of `result.json`."""
    plot = None
    if evaluation.landmarks:
        from .plots import landmark_plot  # matplotlib is slow to import

        plot = landmark_plot(evaluation.landmarks, evaluation.review.max_tolerance_mm)
    return template("report/report.html").render(
        summary,
        views=render_views(result, evaluation),
        landmark_plot=plot,
        pose=_pose(result),
        model_name=PureWindowsPath((summary["settings"] or {}).get("model") or "").name,
        is_2d=result.fixed.dimension == 2,
        volume_colors=VOLUME_COLORS.tolist(),
        doubt_colors=DOUBT_COLORS.tolist(),
        stage_titles=STAGE_TITLES,
        most_rows=MOST_ROWS,
    )


def _pose(result: "RegistrationResult") -> dict[str, float]:
    """The affine part in a clinician's terms."""
    matrix, center_mm = result.transform.matrix, result.fixed.grid.center_mm
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return {
        "rotation_degrees": np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))),
        "shift_mm": float(np.linalg.norm(apply_matrix(matrix, center_mm) - center_mm)),
        "volume_ratio": np.linalg.det(matrix),
    }
