"""Boxes: a Slicer Markups ROI, or the box around the points of a landmark file."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.box import Box
from ..geometry.grid import Grid
from .landmarks import RAS_TO_LPS, read_landmarks
from .paths import PathLike, ending, read_json

BoxSource = PathLike | Box


def as_box(source: BoxSource, grid: Grid, coordinates: str | None = None) -> Box:
    """`grid` and `coordinates` serve a landmark file, whose box lies along the grid's axes."""
    if isinstance(source, Box):
        return source
    if ending(Path(source)) == ".json" and (box := _read_roi(source)):
        return box
    corners = read_landmarks(source, grid, coordinates)
    if corners.placed.sum() < 2:
        raise InputError(f"{source} is no box: give a Markups ROI, or two opposite corners")
    indices = grid.to_voxel(corners.points_mm[corners.placed])
    low, high = indices.min(axis=0), indices.max(axis=0)
    size_mm = np.maximum(high - low, 1) * grid.spacing_mm
    return Box(grid.to_world((low + high) / 2), size_mm, grid.axes)


def _read_roi(path: PathLike) -> Box | None:
    match read_json(path):
        case {"markups": [dict(roi)]} if "roiType" in roi or str(roi.get("type")).upper() == "ROI":
            pass
        case _:
            return None
    if roi.get("insideOut"):
        raise InputError(f"{path} is an ROI turned inside out; use a mask to leave a part out")
    try:
        signs = {"LPS": np.ones(3), "RAS": RAS_TO_LPS}[roi.get("coordinateSystem", "LPS").upper()]
        units = roi.get("coordinateUnits", "mm")
        mm_per_unit = {"mm": 1.0, "um": 1e-3}[units if isinstance(units, str) else units[0]]
        center, size = (np.array(roi[key], float) * mm_per_unit for key in ("center", "size"))
        axes = np.array(roi.get("orientation", np.eye(3)), float).reshape(3, 3)
        return Box(center * signs, size, axes * signs[:, None])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid Slicer ROI ({error!r})") from None
