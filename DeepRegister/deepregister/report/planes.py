"""The slices that the report shows, in radiological orientation."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..files.images import rectangular
from ..geometry.grid import Grid
from ..geometry.image import Image

LONGEST_SIDE_PIXELS = 480
PIXELS_PER_VOXEL = 5  # at most, down to half that side: more would only take longer
OBLIQUE_COSINE = 0.97  # about 14°
SECOND_LETTER_SINE = 0.35  # about 20°


@dataclass(frozen=True, eq=False)
class Plane:
    """The world points of a picture's pixels, of shape (height, width, 3), row 0 on top."""

    name: str
    points_mm: np.ndarray
    right: np.ndarray
    down: np.ndarray
    pixel_mm: float
    sides: dict[str, str]  # the anatomical letter at each edge; none for a 2D file


def planes_through(image: Image, point_mm: np.ndarray) -> list[Plane]:
    """Along the image's own axes, so that thick oblique slices stay sharp; all at one scale."""
    upright = rectangular(image.grid)
    grid = Image(np.broadcast_to(0, upright.shape), upright).reoriented().grid
    layouts = [(0, 1, 2)] if grid.is_flat else [(0, 1, 2), (1, 0, 2), (2, 0, 1)]
    extent_mm = np.max([grid.extent_mm[[down, right]] for _, down, right in layouts], axis=0)
    wanted_pixels = round(PIXELS_PER_VOXEL * extent_mm.max() / grid.finest_spacing_mm)
    side_pixels = min(max(wanted_pixels, LONGEST_SIDE_PIXELS // 2), LONGEST_SIDE_PIXELS)
    pixel_mm = float(extent_mm.max()) / side_pixels
    size = np.maximum(np.round(extent_mm / pixel_mm), side_pixels // 3)
    rows_mm, columns_mm = ((np.arange(count) - (count - 1) / 2) * pixel_mm for count in size)
    planes = []
    for normal, down_axis, right_axis in layouts:
        down, right = grid.axes[:, down_axis], grid.axes[:, right_axis]
        if (normal > 0) or (grid.is_flat and _nearest_axis(grid.axes[:, 0]) != 2):
            down = -down  # the head is up
        points_mm = (
            _middle(grid, normal, point_mm)
            + rows_mm[:, None, None] * down
            + columns_mm[:, None] * right
        )
        edges = {"top": -down, "bottom": down, "left": -right, "right": right}
        sides = {edge: _letters(direction) for edge, direction in edges.items()}
        name = _name(grid.axes[:, normal])
        if image.dimension == 2:
            name, sides = "", {}
        planes.append(Plane(name, points_mm, right, down, pixel_mm, sides))
    return planes


def values_at(image: Image, points_mm: np.ndarray, nearest: bool = False) -> np.ndarray:
    """NaN outside the image. Reads the voxels where they are, without a converted copy."""
    to_voxel = image.grid.world_to_voxel
    indices = to_voxel[:3, :3] @ points_mm.reshape(-1, 3).T + to_voxel[:3, 3:]
    values = ndimage.map_coordinates(
        image.voxels, indices, np.float32, order=0 if nearest else 1, mode="nearest"
    )
    middle = (np.array(image.grid.shape)[:, None] - 1) / 2
    values[(np.abs(indices - middle) > middle + 0.5).any(axis=0)] = np.nan
    return values.reshape(points_mm.shape[:-1])


def center_of(image: Image, labelled: bool = False) -> np.ndarray:
    """The centre of the image's bright part, or of its labels."""
    steps = np.array(image.grid.shape) // 96 + 1
    values = np.nan_to_num(image.voxels[:: steps[0], :: steps[1], :: steps[2]], posinf=0, neginf=0)
    indices = np.argwhere(values != 0 if labelled else values > values.mean())
    return (
        image.grid.to_world(indices.mean(axis=0) * steps) if len(indices) else image.grid.center_mm
    )


def _middle(grid: Grid, normal: int, point_mm: np.ndarray) -> np.ndarray:
    """The centre of the slice that is nearest to the point."""
    index = (np.array(grid.shape) - 1) / 2
    index[normal] = np.clip(np.round(grid.to_voxel(point_mm)[normal]), 0, grid.shape[normal] - 1)
    return grid.to_world(index)


def _nearest_axis(direction: np.ndarray) -> int:
    return int(np.abs(direction).argmax())


def _name(normal: np.ndarray) -> str:
    name = ("sagittal", "coronal", "axial")[_nearest_axis(normal)]
    return name if np.abs(normal).max() > OBLIQUE_COSINE else f"oblique {name}"


def _letters(direction: np.ndarray) -> str:
    """`L` for +x in LPS; `LP` between that and +y."""
    strongest_first = np.argsort(-np.abs(direction))
    return "".join(
        ("LPS" if direction[axis] > 0 else "RAI")[axis]
        for axis in strongest_first
        if abs(direction[axis]) > SECOND_LETTER_SINE
    )
