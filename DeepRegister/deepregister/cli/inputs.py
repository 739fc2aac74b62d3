"""Reads what several subcommands share, before anything is computed."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..evaluation.truth import (
    LabelPairs,
    LandmarkPairs,
    pair_landmarks,
    placed_labels,
    read_truth_labels,
)
from ..files.images import read_image
from ..files.labels import LabelMap
from ..geometry.grid import Grid
from ..geometry.image import Image

if TYPE_CHECKING:
    from ..geometry.transform import Transform


@dataclass(frozen=True)
class Case:
    fixed: Image
    moving: Image
    landmarks: LandmarkPairs | None
    labels: LabelPairs | None
    structures: LabelMap | None


def read_case(options: Namespace) -> Case:
    fixed = read_image(options.fixed, options.fixed_frame, "--fixed-frame")
    moving = read_image(options.moving, options.moving_frame, "--moving-frame")
    grids = fixed.grid, moving.grid
    return Case(
        fixed,
        moving,
        pair_landmarks(
            options.fixed_landmarks, options.moving_landmarks, *grids, options.coordinates
        ),
        *read_truth_labels(options.fixed_labels, options.moving_labels, *grids),
    )


def structures_of(
    path: Path | None, option: str, options: Namespace, grid: Grid
) -> LabelMap | None:
    """The segments of the file given as `option`: all, or those that --structure names."""
    if path is None and options.structure:
        raise InputError(f"--structure chooses among the segments of {option}, which is not given")
    return None if path is None else placed_labels(path, grid, option, options.structure)


def read_chain(options: Namespace) -> "Transform":
    """TRANSFORM, and after it each --then."""
    from ..files.transforms import check_dimensions  # these bring in torch
    from ..steering import with_its_history

    chain = with_its_history(options.transform)
    for path in options.then:
        later = with_its_history(path)
        check_dimensions(later, chain.dimension)
        chain = chain.then(later)
    return chain


def input_files(options: Namespace) -> dict[str, Path]:
    """Every path on the command line but the output, by its option's name."""
    given = vars(options) | {
        f"{name}_{number}": item
        for name, values in vars(options).items()
        if isinstance(values, list)
        for number, item in enumerate(values)
    }
    return {
        name: value for name, value in given.items() if isinstance(value, Path) and name != "output"
    }
