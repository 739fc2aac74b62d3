"""The report's pictures of the two scans, plane by plane."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..evaluation.evidence import Evaluation
from ..evaluation.truth import LabelPairs
from ..geometry.grid import apply_matrix
from ..geometry.image import Image
from ..warping import background
from . import pictures
from .planes import Plane, center_of, planes_through, values_at

if TYPE_CHECKING:
    from ..result import RegistrationResult

GRID_CELLS = 24
VOLUME_LIMITS = (1.25, 1.5, 2.0, 3.0, 4.0)
FEWEST_SHARED_PIXELS = 5000


@dataclass(frozen=True)
class Views:
    """For each plane, its pictures by name, as data URIs."""

    planes: list[tuple[Plane, dict[str, str]]]
    grid_step_mm: float
    volume_limit: float
    overlapped_before: bool


@dataclass(frozen=True, eq=False)
class _Slice:
    """Both scans' values in one plane: NaN outside a scan, and outside the fixed one."""

    plane: Plane
    mapped_mm: np.ndarray
    fixed: np.ndarray
    before: np.ndarray
    after: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, result: "RegistrationResult", plane: Plane) -> "_Slice":
        mapped_mm = result.transform.map_points(plane.points_mm)
        inside = result.fixed.grid.contains(plane.points_mm)
        before, after = (
            np.where(inside, values_at(result.moving, points), np.nan)
            for points in (plane.points_mm, mapped_mm)
        )
        return cls(
            plane, mapped_mm, values_at(result.fixed, plane.points_mm), before, after, inside
        )


def render_views(result: "RegistrationResult", evaluation: Evaluation) -> Views:
    planes = planes_through(result.fixed, _point_of_interest(result.fixed, evaluation))
    slices = [_Slice.of(result, plane) for plane in planes]
    pooled = np.array([[item.fixed, item.after] for item in slices]).swapaxes(0, 1)
    shared = pooled[:, np.isfinite(pooled).all(axis=0)]  # the same anatomy sets both windows
    fixed_window, moving_window = (
        window(result.fixed, shared[0]),
        window(result.moving, shared[1]),
    )
    grid_step_mm = _round_step(planes[0].pixel_mm * max(planes[0].points_mm.shape) / GRID_CELLS)
    determinants = [values_at(result.jacobian, plane.points_mm) for plane in planes]
    volume_limit = _volume_limit(np.array(determinants))
    rendered = []
    for item, ratios in zip(slices, determinants, strict=True):
        fixed = brightness(item.fixed, fixed_window)
        before, after = (
            brightness(item.before, moving_window),
            brightness(item.after, moving_window),
        )
        drawn = {
            "before": pictures.overlay(fixed, before),
            "after": pictures.overlay(fixed, after),
            "fixed": pictures.grey(fixed),
            "registered": pictures.grey(after),
            "checkerboard": pictures.checkerboard(fixed, after),
        }
        if not result.transform.is_linear:
            cells = _in_plane_mm(item, result.transform.matrix) / grid_step_mm
            drawn["grid"] = pictures.grid_lines(after, cells, item.inside)
            drawn["jacobian"] = pictures.volume_change(fixed, ratios, volume_limit)
        if evaluation.consistency:
            misses_mm = values_at(evaluation.consistency.map, item.plane.points_mm, nearest=True)
            limit_mm = evaluation.review.max_tolerance_mm
            drawn["consistency"] = pictures.doubt(fixed, misses_mm, limit_mm)
        if evaluation.label_pairs:
            drawn |= _outlines(item, fixed, evaluation.label_pairs)
        rendered.append(
            (item.plane, {name: pictures.as_jpeg(picture) for name, picture in drawn.items()})
        )
    overlapped_before = any(np.isfinite(item.before).any() for item in slices)
    return Views(rendered, grid_step_mm, volume_limit, overlapped_before)


def _point_of_interest(fixed: Image, evaluation: Evaluation) -> np.ndarray:
    if evaluation.landmark_pairs:
        points_mm = evaluation.landmark_pairs.fixed_mm  # their mean may lie between two organs
        return points_mm[np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).argmin()]
    if evaluation.label_pairs:
        return center_of(evaluation.label_pairs.fixed.layers[0], labelled=True)
    return center_of(fixed)


def window(image: Image, shown: np.ndarray) -> tuple[float, float]:
    if shown.size < FEWEST_SHARED_PIXELS or shown.min() == shown.max():
        shown = image.voxels.ravel()[:: image.voxels.size // 200_000 | 1].astype(np.float32)
        shown = np.append(shown[np.isfinite(shown)], background(image))
    low, high = np.percentile(shown, [0.5, 99.7]).tolist()
    if (air := background(image)) < 0:
        low = max(low, air)  # a CT's padding lies far below
    high = high if high > low else float(shown.max())
    return low, high if high > low else low + 1


def brightness(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    low, high = limits
    return np.nan_to_num(np.clip((values - low) / (high - low), 0, 1))


def _in_plane_mm(item: _Slice, affine: np.ndarray) -> np.ndarray:
    """Where each pixel goes without the affine part, along the picture's two axes."""
    bent_mm = apply_matrix(np.linalg.inv(affine), item.mapped_mm) - item.plane.points_mm[0, 0]
    return np.array([bent_mm @ item.plane.down, bent_mm @ item.plane.right]) + item.plane.pixel_mm


def _outlines(item: _Slice, anatomy: np.ndarray, labels: LabelPairs) -> dict[str, np.ndarray]:
    def cut(layers: tuple[Image, ...], points_mm: np.ndarray) -> list[np.ndarray]:
        return [values_at(layer, points_mm, nearest=True) * item.inside for layer in layers]

    fixed = cut(labels.fixed.layers, item.plane.points_mm)
    return {
        name: pictures.outlines(anatomy, fixed, cut(labels.moving.layers, points_mm))
        for name, points_mm in (
            ("labels_before", item.plane.points_mm),
            ("labels_after", item.mapped_mm),
        )
    }


def _round_step(step: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    candidates = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(step))
    return float(candidates[np.abs(np.log(candidates / step)).argmin()])


def _volume_limit(determinants: np.ndarray) -> float:
    positive = np.append(determinants[determinants > 0], 1.0)
    widest = np.exp(np.percentile(np.abs(np.log(positive)), 98))
    return next((limit for limit in VOLUME_LIMITS if limit >= widest), VOLUME_LIMITS[-1])
