"""Pass or fail, by the measures of AAPM TG-132. Standard library only, for Slicer's panel."""

from typing import Any

from ..settings import Review

Check = dict[str, Any]


def run_checks(summary: dict[str, Any], review: Review) -> list[Check]:
    """From the content of `result.json`. What was not measured neither passes nor fails."""
    folds = _check("Folding", summary["jacobian"]["folded_voxels"], 0, "voxels")
    return [*landmark_checks(summary["landmarks"], review), folds]


def landmark_checks(landmarks: dict[str, Any] | None, review: Review) -> list[Check]:
    if not landmarks:
        return []
    errors = landmarks["after"]
    return [
        _check("Mean landmark error", errors["mean_mm"], review.mean_tolerance_mm, "mm"),
        _check("Largest landmark error", errors["max_mm"], review.max_tolerance_mm, "mm"),
    ]


def _check(name: str, value: float, limit: float, unit: str) -> Check:
    return {"name": name, "value": value, "limit": limit, "unit": unit, "passed": value <= limit}
