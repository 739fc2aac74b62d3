"""Landmark errors: where the transform sends each fixed point, less its moving point."""

from dataclasses import dataclass

import numpy as np

from ..geometry.transform import Transform
from .truth import LandmarkPairs


@dataclass(frozen=True)
class PointError:
    """Along the LPS axes, and in all."""

    dx_mm: float
    dy_mm: float
    dz_mm: float
    distance_mm: float


@dataclass(frozen=True)
class ErrorSummary:
    """Means and maxima of the distance, and of its absolute components."""

    mean_mm: float
    max_mm: float
    mean_dx_dy_dz_mm: list[float]
    max_dx_dy_dz_mm: list[float]


@dataclass(frozen=True)
class LandmarkError:
    name: str
    before: PointError
    after: PointError


@dataclass(frozen=True)
class LandmarkErrors:
    before: ErrorSummary
    after: ErrorSummary
    paired_by: str
    unplaced: int
    steered: int
    points: list[LandmarkError]


def landmark_errors(pairs: LandmarkPairs, transform: Transform) -> LandmarkErrors:
    before = pairs.fixed_mm - pairs.moving_mm
    after = transform.map_points(pairs.fixed_mm) - pairs.moving_mm
    points = [
        LandmarkError(name, _point_error(old), _point_error(new))
        for name, old, new in zip(pairs.names, before, after, strict=True)
    ]
    return LandmarkErrors(
        _summary(before), _summary(after), pairs.paired_by, pairs.unplaced, pairs.steered, points
    )


def _point_error(offset_mm: np.ndarray) -> PointError:
    dx, dy, dz = offset_mm.tolist()
    return PointError(dx, dy, dz, float(np.linalg.norm(offset_mm)))


def _summary(offsets_mm: np.ndarray) -> ErrorSummary:
    distances, components = np.linalg.norm(offsets_mm, axis=1), np.abs(offsets_mm)
    return ErrorSummary(
        float(distances.mean()),
        float(distances.max()),
        components.mean(axis=0).tolist(),
        components.max(axis=0).tolist(),
    )
