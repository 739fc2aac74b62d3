"""The map of where a patient's volume change departs from that of the healthy group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform
from ..geometry.volume import Volume
from .deformation import Deformation

CELLS = 16  # along each axis of the frame
SIGMA_CELLS = 1.0
REGION_MEAN_WEIGHT = 0.01  # of the fullest cell's; it fills the cells that a region does not reach
LEAST_SD = 0.02


@dataclass(frozen=True, eq=False)
class Norm:
    """Of the healthy group's `local_volume_change`.

    Each region has its own, so that a thick wall is not compared with other patients' cavities.
    """

    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, healthy: Sequence[np.ndarray]) -> "Norm":
        return cls(np.mean(healthy, axis=0), np.maximum(np.std(healthy, axis=0, ddof=1), LEAST_SD))

    def departure(self, deformation: Deformation, fixed: Image) -> Image:
        """In standard deviations, on the fixed scan's grid; 0 outside the regions."""
        scores = torch.from_numpy((local_volume_change(deformation) - self.mean) / self.sd)
        grid, lattice = deformation.anatomy.grid, deformation.frame.lattice(self.mean.shape[-1])
        voxels = np.zeros(grid.shape, np.float32)
        for region, cells in zip(deformation.anatomy.regions.values(), scores, strict=True):
            box = region.mask.grid
            first = np.rint(grid.to_voxel(box.to_world([0, 0, 0]))).astype(int)
            part = voxels[*map(slice, first, first + box.shape)]
            own = Volume(cells[None], lattice).on_grid(box).values[0].numpy()
            np.copyto(part, own, where=region.mask.voxels & (np.abs(own) > np.abs(part)))
        on_fixed = resample(Image(voxels, grid), Transform(), fixed.grid, "nearest")
        return replace(on_fixed, dimension=fixed.dimension)


def local_volume_change(deformation: Deformation) -> np.ndarray:
    """The log Jacobian, averaged locally within each region: (regions, CELLS, CELLS, CELLS)."""
    lattice, means = deformation.frame.lattice(CELLS), []
    for name, region in deformation.anatomy.regions.items():
        values = deformation.strains[name].sum(axis=1)
        cells = np.clip(np.rint(lattice.to_voxel(region.points_mm)), 0, CELLS - 1).astype(int)
        places = np.ravel_multi_index(tuple(cells.T), lattice.shape)
        total, count = (
            ndimage.gaussian_filter(
                np.bincount(places, weights, CELLS**3).reshape(lattice.shape), SIGMA_CELLS
            )
            for weights in (values, np.ones(len(values)))
        )
        prior = REGION_MEAN_WEIGHT * count.max()
        means.append((total + prior * values.mean()) / (count + prior))
    return np.array(means, np.float32)
