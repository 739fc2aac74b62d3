"""A box in the world, such as a Markups ROI."""

from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from .grid import Grid


@dataclass(frozen=True, eq=False)
class Box:
    """`size_mm` holds the lengths along the columns of `axes`, which are unit directions in LPS."""

    center_mm: np.ndarray
    size_mm: np.ndarray
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))

    def __post_init__(self) -> None:
        for name, shape in (("center_mm", (3,)), ("size_mm", (3,)), ("axes", (3, 3))):
            values = np.array(getattr(self, name), float)
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(f"the box's {name} must be finite numbers of shape {shape}")
            object.__setattr__(self, name, values)
        if self.size_mm.min() <= 0 or np.linalg.matrix_rank(self.axes) < 3:
            raise InputError("the box has no volume; drag its handles around what is to match")

    def beyond_mm(self, grid: Grid) -> np.ndarray:
        """For each voxel, how far it lies beyond the box's farthest face; 0 inside."""
        slopes = np.linalg.solve(self.axes, grid.voxel_to_world[:3, :3]).astype(np.float32)
        firsts_mm = np.linalg.solve(self.axes, grid.to_world([0, 0, 0]) - self.center_mm).tolist()
        z, y, x = np.indices(grid.shape, np.float32, sparse=True)
        beyond_mm = np.zeros(grid.shape, np.float32)
        for (a, b, c), first_mm, size_mm in zip(slopes, firsts_mm, self.size_mm, strict=True):
            along_mm = np.abs(a * z + first_mm + b * y + c * x)
            np.maximum(beyond_mm, along_mm - np.float32(size_mm / 2), out=beyond_mm)
        return beyond_mm
