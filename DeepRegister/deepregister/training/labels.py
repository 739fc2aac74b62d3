"""A scan's labels, named so that they can be compared with another scan's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..errors import InputError
from ..files.labels import read_labels
from ..geometry.grid import Grid
from ..geometry.resampling import resample
from ..geometry.transform import Transform


@dataclass(frozen=True, eq=False)
class Labels:
    """`numbers` lie on the scan's grid. 0 is nothing, and `names[0]` is number 1."""

    numbers: torch.Tensor
    names: list[str]

    @classmethod
    def read(cls, path: Path, grid: Grid) -> "Labels":
        """Segments go by their names, as Slicer numbers them in the order they were drawn.

        Where two overlap, the later one counts.
        """
        source = read_labels(path)
        layers = [resample(layer, Transform(), grid, "nearest").voxels for layer in source.layers]
        numbers = np.zeros(grid.shape, np.int16)
        names: dict[str, int] = {}
        for segment in source.segments:
            if (inside := layers[segment.layer] == segment.value).any():
                name = segment.name.strip().casefold() or str(segment.value)
                numbers[inside] = names.setdefault(name, len(names) + 1)
        if not names and any(layer.voxels.any() for layer in source.layers):
            raise InputError(f"{path} has no label within its scan; do their headers agree?")
        return cls(torch.from_numpy(numbers), list(names))

    def masks(self, names: list[str], device: torch.device) -> torch.Tensor:
        """One channel of 0 and 1 for each name."""
        numbers = self.numbers.to(device)
        return torch.stack([numbers == self.names.index(name) + 1 for name in names]).float()


def shared_names(first: Labels | None, second: Labels | None) -> list[str]:
    return sorted(set(first.names) & set(second.names)) if first and second else []


def mean_dice(fixed: Labels, moving: Labels, carried_numbers: torch.Tensor) -> float:
    """Over the labels of both. `carried_numbers` are the moving ones, on the fixed scan's grid."""
    counts = len(fixed.names) + 1, len(moving.names) + 1
    cells = fixed.numbers.flatten().long() * counts[1] + carried_numbers.flatten()
    table = cells.bincount(minlength=counts[0] * counts[1]).view(counts).numpy()
    names = shared_names(fixed, moving)
    rows, columns = ([each.names.index(name) + 1 for name in names] for each in (fixed, moving))
    sizes = table.sum(1)[rows] + table.sum(0)[columns]
    return float(np.mean(2 * table[rows, columns] / sizes.clip(min=1)))
