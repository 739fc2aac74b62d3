"""Reads what steers a correction: the present result, the box, rigid structures and guides."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from .corrections import Corrections
from .errors import InputError
from .evaluation.truth import pair_landmarks, placed_labels
from .files import results
from .files.boxes import BoxSource, as_box
from .files.labels import LabelSource
from .files.landmarks import LandmarkSource
from .files.paths import read_json, source_name
from .files.transforms import TransformSource, as_transform, check_dimensions
from .geometry.grid import Grid
from .geometry.image import Image
from .geometry.resampling import resample
from .geometry.transform import Transform
from .refinement.constraints import Constraints
from .refinement.guides import Guides

MAX_GUIDES = 500  # each step's cost grows with them


def read_corrections(
    fixed: Image,
    moving: Image,
    *,
    previous: TransformSource | None,
    box: BoxSource | None,
    rigid_structures: LabelSource | None,
    fixed_guides: LandmarkSource | None,
    moving_guides: LandmarkSource | None,
    coordinates: str | None,
) -> Corrections:
    present = None if previous is None else with_its_history(previous)
    check_dimensions(present, fixed.dimension, moving.dimension)
    grids = fixed.grid, moving.grid
    pairs = pair_landmarks(fixed_guides, moving_guides, *grids, coordinates, kind="guide")
    if pairs and len(pairs.names) > MAX_GUIDES:
        raise InputError(f"there are {len(pairs.names):,} guides; the limit is {MAX_GUIDES}")
    return Corrections(
        present,
        None if box is None else as_box(box, fixed.grid, coordinates),
        Constraints(
            None if pairs is None else Guides(pairs.fixed_mm, pairs.moving_mm),
            None if rigid_structures is None else _pieces(rigid_structures, fixed.grid),
        ),
    )


def with_its_history(source: TransformSource) -> Transform:
    """A transform file cannot say what steered it, but the `result.json` beside it can."""
    transform = as_transform(source)
    if not isinstance(source, str | os.PathLike) or Path(source).name != results.TRANSFORM:
        return transform
    summary = Path(source).expanduser().with_name(results.SUMMARY)
    match read_json(summary) if summary.is_file() else None:
        case {"guides": guides, "stiffness": str(stiffness)}:
            try:
                points_mm = np.array(guides["steered_mm"] if guides else [], float).reshape(-1, 3)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"{summary} is damaged: its guides are no points") from None
            return replace(transform, guides_mm=points_mm, stiffness=stiffness)
    return transform


def _pieces(source: LabelSource, grid: Grid) -> Image:
    """Each connected part of each segment gets a number: two femurs under one label move apart."""
    title = source_name(source, "the rigid structures")
    labels = placed_labels(source, grid, title)
    grid = Image(np.broadcast_to(0, grid.shape), grid).reoriented().grid
    pieces, count = np.zeros(grid.shape, np.int32), 0
    layers = [resample(layer, Transform(), grid, "nearest").voxels for layer in labels.layers]
    for segment in labels.segments:
        inside = layers[segment.layer] == segment.value
        for box in ndimage.find_objects(inside.view(np.uint8)):
            numbers, found = ndimage.label(inside[box], np.ones((3, 3, 3)))
            np.copyto(pieces[box], numbers + count, where=inside[box])
            count += found
    if not count:
        raise InputError(f"{title}: no structure holds a voxel of the fixed image")
    return Image(pieces, grid)
