"""What Slicer's process and the worker hand each other, all of it in LPS millimetres.

Both sides import this file, so it may import neither slicer nor torch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deepregister.geometry.box import Box
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image


@dataclass(frozen=True, eq=False)
class Field:
    """A displacement field, or its inverse. `vectorsMm` has the shape (3, *grid.shape)."""

    vectorsMm: np.ndarray
    grid: Grid
    inverted: bool = False


Chain = list[np.ndarray | Field]
"""A transform: 4x4 matrices and fields, applied to a point from first to last."""


@dataclass(frozen=True, eq=False)
class Found:
    """A transform, and the fixed points that have steered it, of shape (N, 3)."""

    chain: Chain
    guidesMm: np.ndarray


@dataclass(frozen=True, eq=False)
class Bend:
    """A deforming parent: `chain` leads to the scan from the world, where `grid` covers it."""

    chain: Chain
    grid: Grid


@dataclass(frozen=True)
class Segment:
    """A label without a name is compared by its value."""

    name: str
    color: tuple[float, ...]
    layer: int
    value: int
    terminology: str = ""
    key: str = ""  # Slicer's segment ID, by which a display node knows it


@dataclass(frozen=True, eq=False)
class Segments:
    """Label images, one for each layer of segments that do not overlap."""

    layers: list[Image]
    segments: list[Segment]


Voxels = Image | Segments


@dataclass(frozen=True, eq=False)
class Points:
    """`positionsMm` has the shape (N, 3), with NaN where a point has not been placed."""

    names: list[str]
    positionsMm: np.ndarray


@dataclass(frozen=True, eq=False)
class Scan:
    """An image, and what judges its registration without steering it."""

    name: str
    image: Image
    landmarks: Points | None = None
    labels: Segments | None = None
    isLabelMap: bool = False


@dataclass(frozen=True, eq=False)
class Pair:
    fixed: Scan
    moving: Scan
    bend: Bend | None


@dataclass(frozen=True, eq=False)
class Steering:
    """What has a say in the transform, besides the two images."""

    fixedMask: list[Image] | None
    movingMask: list[Image] | None
    initial: Found | None
    fixedGuides: Points | None = None
    movingGuides: Points | None = None
    box: Box | None = None
    rigid: Segments | None = None


@dataclass(frozen=True, eq=False)
class Wanted:
    """The further outputs."""

    followers: list[Voxels]
    keepStages: bool
    inverse: bool


@dataclass(frozen=True, eq=False)
class Registered:
    """The worker's reply. `summary` has the layout of `result.json`."""

    summary: dict[str, Any]
    transform: Found
    stages: dict[str, Found]
    inverse: Found | None
    warped: Scan
    followers: list[Voxels]
    pairedPointsMm: np.ndarray | None  # (3, N, 3): fixed, moving and warped


@dataclass(frozen=True, eq=False)
class Followed:
    """The worker's reply for a 4D scan. The lists have one entry for each frame, or none."""

    summary: dict[str, Any]
    transforms: list[Chain]
    contours: list[Segments]
    union: Segments | None
