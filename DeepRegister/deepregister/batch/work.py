"""One case, from its files to its folder."""

from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image

from ..api import register
from ..evaluation.truth import pair_landmarks, read_truth_labels
from ..files import results
from ..files.images import read_image
from ..files.paths import existing, read_json
from ..geometry.image import Image
from ..report.pictures import overlay
from ..report.planes import Plane, center_of, planes_through, values_at
from ..result import RegistrationResult
from ..saving import result_folder
from ..warping import background
from . import records
from .cases import SIDES, STEERING
from .outcomes import CaseResult

PREVIEW_STRIDE = 2
FRAME_OPTIONS = {
    "fixed": "a column fixed_frame that holds",
    "moving": "a column moving_frame, or for all with --moving-frame",
}


def run_case(task: records.Task) -> CaseResult:
    files = {role: existing(path) for role, path in task.case.files.items()}
    origin = records.origin_of(task)  # first: a file that changes meanwhile must count as changed
    fixed, moving = (
        read_image(files[side], task.case.frames.get(side), FRAME_OPTIONS[side]) for side in SIDES
    )
    grids = fixed.grid, moving.grid
    landmarks = labels = structures = None
    if all(given := [files.get(f"{side}_landmarks") for side in SIDES]):
        landmarks = pair_landmarks(given[0], given[1], *grids, task.coordinates)
    if "fixed_labels" in files:
        given = [files.get(f"{side}_labels") for side in SIDES]
        labels, structures = read_truth_labels(given[0], given[1], *grids)
    steering: dict[str, Any] = {role: files[role] for role in STEERING if role in files}
    result = register(fixed, moving, task.settings, coordinates=task.coordinates, **steering)
    result = replace(result, inputs=files)
    evaluation = result.measure(landmarks, labels, structures=structures)

    records.set_aside(task.folder, task.output, task.earlier)
    names = [*results.FILES, records.PREVIEW, records.ORIGIN]
    with result_folder(task.folder, names, True, list(files.values())) as staging:
        result.save(staging, evaluation)
        _preview(result).save(staging / records.PREVIEW, quality=85)
        summary = read_json(staging / results.SUMMARY)
        summary["files"].append(records.PREVIEW)  # so that a correction by hand removes it
        results.write_summary(summary, staging)
        records.write_origin(origin, staging)
    return records.result_of(task, summary)


def _preview(result: RegistrationResult) -> PIL.Image.Image:
    """The registered scans over each other, in each plane side by side."""
    planes = planes_through(result.fixed, center_of(result.fixed))
    picture = overlay(_brightness(result.fixed, planes), _brightness(result.warped, planes))
    return PIL.Image.fromarray(np.rint(255 * picture).astype(np.uint8))


def _brightness(image: Image, planes: list[Plane]) -> np.ndarray:
    points_mm = np.hstack([plane.points_mm[::PREVIEW_STRIDE, ::PREVIEW_STRIDE] for plane in planes])
    low = background(image)
    values = np.nan_to_num(values_at(image, points_mm), nan=low, posinf=low, neginf=low) - low
    return np.clip(values / (np.percentile(values, 99.7) or 1), 0, 1)
