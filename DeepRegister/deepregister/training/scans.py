"""Reads a cohort's scans into memory, at the resolution that training needs."""

import hashlib
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..files.images import read_image
from ..geometry.grid import Grid
from ..geometry.volume import Volume
from ..networks.preprocessing import Mass, Preprocessing
from ..preparation import normalized
from .cohort import Cohort
from .updates import OnUpdate, ShouldStop, Update

PLANNING_SCANS = 15


class Stopped(Exception):
    """The user stopped the run while it was still reading."""


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume  # on the CPU, which has the memory for a cohort
    mass: Mass


@dataclass(frozen=True)
class ScanReader:
    cohort: Cohort
    on_update: OnUpdate
    should_stop: ShouldStop

    def typical_grids(self) -> list[Grid]:
        """The grids of some fixed images of the training pairs."""
        fixed = sorted({pair[0] for pair in self.cohort.training_pairs})
        fixed = fixed or self.cohort.training_scans
        chosen = fixed[:: -(-len(fixed) // PLANNING_SCANS)]
        grids = [self._read(index, 0.0, "measuring the scans").grid for index in chosen]
        flat = 2 * sum(grid.is_flat for grid in grids) > len(grids)
        return [grid for grid in grids if grid.is_flat == flat]

    def scans(self, preprocessing: Preprocessing) -> list[Scan]:
        scans, count = [], len(self.cohort.files)
        for index, path in enumerate(self.cohort.files):
            volume = self._read(index, index / count, f"reading scan {index + 1} of {count}")
            if volume.grid.is_flat != preprocessing.is_flat:
                kind = (
                    "a single slice among volumes"
                    if volume.grid.is_flat
                    else "a volume among slices"
                )
                raise InputError(f"{path} is {kind}; a model trains on one kind")
            volume = preprocessing.shrunk(volume)
            scans.append(Scan(volume, Mass.of(volume)))
        return scans

    def _read(self, index: int, fraction: float, message: str) -> Volume:
        if self.should_stop():
            raise Stopped
        self.on_update(
            Update(
                stage="reading",
                fraction=fraction,
                step=0,
                training_loss=None,
                validation_loss=None,
                message=message,
            )
        )
        path = self.cohort.files[index]
        return normalized(read_image(path), name=str(path))


def fingerprint(cohort: Cohort, scans: list[Scan]) -> list[float]:
    """Numbers that tell whether a resumed run has the same data, wherever that has moved."""
    pairs = repr((cohort.training_scans, cohort.training_pairs, cohort.validation_pairs))
    split = int.from_bytes(hashlib.sha256(pairs.encode()).digest()[:2])
    weights = np.random.default_rng(0).normal(size=len(scans))  # so that the order counts
    features = [
        [*scan.mass.centroid_mm, scan.mass.radius_mm, 100 * float(scan.volume.values.mean())]
        for scan in scans
    ]
    return [split, *(weights @ np.array(features)).tolist()]
