"""The landmark plot."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.landmarks import LandmarkErrors
from .pictures import data_uri

BEFORE_COLOR, AFTER_COLOR, RULE_COLOR = "#9aa5b1", "#0b6e8a", "#e1e6eb"


def landmark_plot(errors: LandmarkErrors) -> str:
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
    each.set(xlabel="Landmark", ylabel="Distance (mm)", ylim=(0, None))
    each.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    each.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    each.set_title("Error of each landmark", loc="left", fontsize=11)

    spread = np.linspace(-0.25, 0.25, len(after) + 2)[1:-1, None]
    by_axis.axhline(0, color=BEFORE_COLOR, linewidth=1)
    by_axis.plot(
        spread + np.arange(3), offsets, "o", color=AFTER_COLOR, markersize=size * 0.7, alpha=0.6
    )
    by_axis.set(xticks=range(3), xticklabels=["dx", "dy", "dz"], xlim=(-0.5, 2.5), ylabel="mm")
    by_axis.set_title("After, along each axis", loc="left", fontsize=11)
    for axes in (each, by_axis):
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(BEFORE_COLOR)
        axes.tick_params(color=BEFORE_COLOR)

    content = io.BytesIO()
    figure.savefig(content, format="png", metadata={"Software": None})
    return data_uri(content, "png")
