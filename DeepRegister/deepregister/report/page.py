"""Fills the report's template. Everything that comes from the user is escaped there."""

from functools import cache
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from ..evaluation.evidence import Evaluation
from ..geometry.grid import apply_matrix
from .pictures import VOLUME_COLORS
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

        plot = landmark_plot(evaluation.landmarks)
    return _template().render(
        summary,
        views=render_views(result, evaluation),
        landmark_plot=plot,
        pose=_pose(result),
        model_name=PureWindowsPath((summary["settings"] or {}).get("model") or "").name,
        is_2d=result.fixed.dimension == 2,
        volume_colors=VOLUME_COLORS.tolist(),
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


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.filters["css_color"] = _css_color
    return environment.get_template("report.html")


def _number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:z.{digits}f}".replace("-", "−")


def _css_color(color: list[float]) -> str:
    return f"rgb({' '.join(f'{share:.0%}' for share in color[:3])})"
