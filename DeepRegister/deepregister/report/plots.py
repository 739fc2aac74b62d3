"""The plots of landmark errors and of motion."""

import io
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.landmarks import LandmarkErrors
from .pictures import data_uri

if TYPE_CHECKING:
    from ..sequences.motion import StructureMotion

BEFORE_COLOR, AFTER_COLOR, RULE_COLOR = "#9aa5b1", "#0b6e8a", "#e1e6eb"
LIMIT_COLOR = "#b3261e"
MARKERS = "os^Dv<>P"  # tell the structures apart on paper
LEGEND_LETTERS = 24


def landmark_plot(errors: LandmarkErrors, tolerance_mm: float) -> str:
    """Each point's distance before and after, and what is left along each axis."""
    before = np.array([point.before.distance_mm for point in errors.points])
    after = np.array([point.after.distance_mm for point in errors.points])
    offsets = np.array(
        [[point.after.dx_mm, point.after.dy_mm, point.after.dz_mm] for point in errors.points]
    )
    numbers = np.arange(1, len(after) + 1)
    size = 5 if len(after) <= 120 else 2

    figure = Figure(figsize=(10.4, 3.2), dpi=150)
    each, by_axis = figure.subplots(1, 2, width_ratios=[3, 1])
    figure.subplots_adjust(left=0.06, right=0.995, bottom=0.16, top=0.88, wspace=0.16)
    each.vlines(numbers, after, before, color=RULE_COLOR, linewidth=size / 3)
    each.plot(numbers, before, "o", color=BEFORE_COLOR, markersize=size, label="Before")
    each.plot(numbers, after, "o", color=AFTER_COLOR, markersize=size, label="After", clip_on=False)
    each.axhline(tolerance_mm, color=LIMIT_COLOR, linewidth=1, linestyle="--", label="Tolerance")
    each.set(xlabel="Landmark", ylabel="Distance (mm)", ylim=(0, None))
    each.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    each.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    each.set_title("Error of each landmark", loc="left", fontsize=11)

    spread = np.linspace(-0.25, 0.25, len(after) + 2)[1:-1, None]
    by_axis.axhline(0, color=BEFORE_COLOR, linewidth=1)
    by_axis.plot(
        spread + np.arange(3), offsets, "o", color=AFTER_COLOR, markersize=size * 0.7, alpha=0.6
    )
    by_axis.set(xticks=range(3), xticklabels=["dx", "dy", "dz"], xlim=(-0.5, 2.5), ylabel="mm")
    by_axis.set_title("After, along each axis", loc="left", fontsize=11)
    return _finished(figure)


def motion_plot(structures: list["StructureMotion"], reference: int) -> str:
    """Each centroid's shift along the axes, and each volume's change, frame by frame."""
    figure = Figure(figsize=(10.4, 3.6), dpi=150)
    *by_axis, volumes = figure.subplots(1, 4, sharex=True)
    figure.subplots_adjust(left=0.05, right=0.995, bottom=0.3, top=0.9, wspace=0.25)
    for item, marker in zip(structures, MARKERS, strict=False):
        change_percent = 100 * (item.volumes_ml / item.volumes_ml[reference] - 1)
        for axes, values in zip(figure.axes, (*item.shifts_mm.T, change_percent), strict=True):
            axes.plot(values, marker=marker, markersize=4, color=item.color[:3] or None)
    widest_mm = 1.1 * max(np.abs(item.shifts_mm).max() for item in structures) + 0.1
    for axes, name in zip(by_axis, ("dx", "dy", "dz"), strict=True):
        axes.set_ylim(-widest_mm, widest_mm)
        axes.set_title(f"Centroid {name} (mm)", loc="left", fontsize=11)
    volumes.set_title("Size change (%)", loc="left", fontsize=11)
    names = [item.name[:LEGEND_LETTERS] for item in structures]
    legend = figure.legend(list(volumes.lines), names, loc="lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    for axes in figure.axes:
        axes.axhline(0, color=RULE_COLOR, linewidth=1, zorder=0)
        axes.set_xlabel("Frame")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _finished(figure)


def _finished(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(BEFORE_COLOR)
        axes.tick_params(color=BEFORE_COLOR)

    content = io.BytesIO()
    figure.savefig(content, format="png", metadata={"Software": None})
    return data_uri(content, "png")
