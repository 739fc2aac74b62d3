"""Reads a cohort's scans into memory, at the resolution that training needs."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from ..errors import InputError
from ..files.images import read_image
from ..geometry.grid import Grid, as_shape
from ..geometry.volume import Volume
from ..networks.archive import Archive
from ..networks.preprocessing import Mass, Preprocessing
from ..preparation import normalized
from .cache import KIND, ScanCache
from .cohort import Cohort
from .labels import Labels
from .updates import OnUpdate, ShouldStop, reading

PLANNING_SCANS = 15


class Stopped(Exception):
    """The user stopped the run while it was still reading."""


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume  # on the CPU, which has the memory for a cohort
    mass: Mass
    labels: Labels | None = None

    def to_archive(self) -> Archive:
        arrays = {"values": self.volume.values.numpy(), "grid": self.volume.grid.voxel_to_world}
        if self.labels:
            arrays["labels"] = self.labels.numbers.numpy()
        return Archive(KIND, {"labels": self.labels and self.labels.names}, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> "Scan":
        values, labels = torch.from_numpy(archive.arrays["values"]), None
        volume = Volume(values, Grid(as_shape(values.shape[1:]), archive.arrays["grid"]))
        if (names := archive.description["labels"]) is not None:
            labels = Labels(torch.from_numpy(archive.arrays["labels"]), names)
        return cls(volume, Mass.of(volume), labels)


@dataclass(frozen=True)
class ScanReader:
    cohort: Cohort
    on_update: OnUpdate
    should_stop: ShouldStop
    cache: ScanCache | None = None

    def typical_grids(self) -> list[Grid]:
        """The grids of some fixed images of the training pairs."""
        fixed = sorted({pair[0] for pair in self.cohort.training_pairs})
        fixed = fixed or self.cohort.training_scans
        chosen = fixed[:: -(-len(fixed) // PLANNING_SCANS)]
        grids = []
        for index in chosen:
            self._announce(0.0, "measuring the scans")
            grids.append(self._read(index).grid)
        flat = 2 * sum(grid.is_flat for grid in grids) > len(grids)
        return [grid for grid in grids if grid.is_flat == flat]

    def scans(self, preprocessing: Preprocessing) -> list[Scan]:
        scans, count = [], len(self.cohort.files)
        for index, path in enumerate(self.cohort.files):
            self._announce(index / count, f"reading scan {index + 1} of {count}")
            scans.append(self._scan(index, preprocessing))
            volume = scans[-1].volume
            if volume.grid.is_flat != preprocessing.is_flat:
                kind = (
                    "a single slice among volumes"
                    if volume.grid.is_flat
                    else "a volume among slices"
                )
                raise InputError(f"{path} is {kind}; a model trains on one kind")
        return scans

    def _scan(self, index: int, preprocessing: Preprocessing) -> Scan:
        label_file, entry = self.cohort.label_files.get(index), None
        if self.cache:
            sources = [self.cohort.files[index], *filter(None, [label_file])]
            entry = self.cache.entry(sources, preprocessing.kept_spacing_mm)
            if archive := self.cache.read(entry):
                return Scan.from_archive(archive)
        volume = preprocessing.shrunk(self._read(index))
        labels = Labels.read(label_file, volume.grid) if label_file else None
        scan = Scan(volume, Mass.of(volume), labels)
        if entry:
            scan.to_archive().write(entry)
        return scan

    def _announce(self, fraction: float, message: str) -> None:
        if self.should_stop():
            raise Stopped
        self.on_update(reading(fraction, message))

    def _read(self, index: int) -> Volume:
        path = self.cohort.files[index]
        return normalized(read_image(path), name=str(path))


def label_names(cohort: Cohort, scans: list[Scan]) -> list[str]:
    """The labels that can be learnt: those that two of the training scans have."""
    labels = filter(None, (scans[index].labels for index in cohort.training_scans))
    counts = Counter(name for each in labels for name in each.names)
    return sorted(name for name, count in counts.items() if count > 1)


def fingerprint(cohort: Cohort, scans: list[Scan]) -> list[float]:
    """Numbers that tell whether a resumed run has the same data, wherever that has moved."""
    pairs = repr((cohort.training_scans, cohort.training_pairs, cohort.validation_pairs))
    split = int.from_bytes(hashlib.sha256(pairs.encode()).digest()[:2])
    weights = np.random.default_rng(0).normal(size=len(scans))  # so that the order counts
    features = [
        [*scan.mass.centroid_mm, scan.mass.radius_mm, 100 * float(scan.volume.values.mean())]
        for scan in scans
    ]
    if cohort.label_files:
        for row, scan in zip(features, scans, strict=True):
            row.append(100 * float(scan.labels.numbers.float().mean()) if scan.labels else 0)
    return [split, *(weights @ np.array(features)).tolist()]
