"""Reads what several subcommands share, before anything is computed."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..evaluation.truth import LabelPairs, LandmarkPairs, pair_labels, pair_landmarks
from ..files.images import read_image
from ..geometry.image import Image

if TYPE_CHECKING:
    from ..geometry.transform import Transform


@dataclass(frozen=True)
class Case:
    fixed: Image
    moving: Image
    landmarks: LandmarkPairs | None
    labels: LabelPairs | None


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
        pair_labels(options.fixed_labels, options.moving_labels, *grids),
    )


def read_chain(options: Namespace) -> "Transform":
    """TRANSFORM, and after it each --then."""
    from ..files.transforms import check_dimensions, read_transform  # these bring in torch

    chain = read_transform(options.transform)
    for path in options.then:
        later = read_transform(path)
        check_dimensions(later, chain.dimension)
        chain = chain.then(later)
    return chain


def input_files(options: Namespace) -> dict[str, Path]:
    """Every path on the command line but the output, by its option's name."""
    given = vars(options) | {
        f"then_{n}": path for n, path in enumerate(getattr(options, "then", []))
    }
    return {
        name: value for name, value in given.items() if isinstance(value, Path) and name != "output"
    }
