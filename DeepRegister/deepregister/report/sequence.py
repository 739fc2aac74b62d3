"""The report of a 4D scan: each structure's motion, and how well each frame matched."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..templates import template
from . import pictures
from .planes import center_of, planes_through, values_at
from .views import brightness, window

if TYPE_CHECKING:
    from ..sequences.result import SequenceResult

MOST_PLOTTED = 8
MOST_PICTURED = 12


def render_sequence_report(result: "SequenceResult", summary: dict[str, Any]) -> str:
    """`summary` is the content of `result.json`."""
    plot = None
    if result.motion:
        from .plots import motion_plot  # matplotlib is slow to import

        most_moving = sorted(result.motion, key=lambda item: -item.peak_to_peak_mm)
        plot = motion_plot(most_moving[:MOST_PLOTTED], result.reference)
    return template("report/sequence.html").render(
        summary,
        **_pictures(result),
        motion=result.motion,
        motion_plot=plot,
        most_plotted=MOST_PLOTTED,
    )


def _pictures(result: "SequenceResult") -> dict[str, Any]:
    """One plane of each frame: through the smallest structure, and along its motion."""
    fixed = result.frames[result.reference]
    target = min(result.motion, key=lambda item: item.volumes_ml.max(), default=None)
    planes = planes_through(fixed, target.centroids_mm.mean(axis=0) if target else center_of(fixed))
    travel_mm = np.ptp(target.shifts_mm, axis=0) if target else np.zeros(3)
    # Across thick slices there is little to see.
    thick = fixed.grid.spacing_mm.max() > 3.5 * fixed.grid.finest_spacing_mm
    plane = min(
        planes[:1] if thick else planes,
        key=lambda plane: travel_mm @ np.abs(np.cross(plane.down, plane.right)),
    )
    shown = values_at(fixed, plane.points_mm)
    limits = window(fixed, shown[np.isfinite(shown)])
    count = len(result.frames)
    drawn = {}
    for index in np.linspace(0, count - 1, min(count, MOST_PICTURED)).round().astype(int).tolist():
        frame = result.frames[index]
        if result.labels:
            layers = result.labels_on(index).layers
            cuts = [values_at(layer, plane.points_mm, nearest=True) for layer in layers]
            anatomy = brightness(values_at(frame, plane.points_mm), limits)
            regions = [(cuts[s.layer] == s.value, s.color) for s in result.labels.segments]
            regions.sort(key=lambda region: -region[0].sum())  # a tumour lies on top of its lung
            picture = pictures.contours(anatomy, regions)
        else:
            registered = values_at(frame, result.transforms[index].map_points(plane.points_mm))
            picture = pictures.overlay(brightness(shown, limits), brightness(registered, limits))
        drawn[index] = pictures.as_jpeg(picture)
    return {"plane": plane, "pictures": drawn}
