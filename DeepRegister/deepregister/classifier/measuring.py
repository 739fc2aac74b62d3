"""Takes a cohort from its files to its deformations, keeping what took long in a cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..files.labels import LabelMap, Segment
from ..geometry.grid import Grid, as_shape
from ..geometry.image import Image
from ..geometry.transform import Affine, DisplacementField, Transform
from ..networks.archive import Archive, model_file
from ..progress import Progress
from ..training.cache import KIND, ScanCache
from .anatomy import region_names
from .cohort import Entry
from .deformation import Deformation
from .frame import layout
from .procedure import Procedure


@dataclass(frozen=True)
class Survey:
    """What a first reading of the fixed scans and their labels finds. No diagnosis enters it."""

    procedure: Procedure  # with the regions that all patients have
    is_flat: bool
    reference: np.ndarray
    notes: list[str]


@dataclass(frozen=True)
class CohortReader:
    entries: Sequence[Entry]
    procedure: Procedure
    cache: ScanCache

    def survey(self, progress: Progress) -> Survey:
        procedure, is_flat = self.procedure, None
        found: list[set[str]] = []
        for entry in self._announced("reading pair", progress):
            with entry.blamed():
                fixed = entry.scan("fixed")
                if is_flat not in (None, fixed.grid.is_flat):
                    raise InputError("single slices and volumes cannot share a classifier")
                is_flat = fixed.grid.is_flat
                if labels := self._labels(entry, fixed):
                    found.append(region_names(fixed, labels))
                    if not set.intersection(*found):
                        raise InputError(
                            "it has none of the regions that the rows above share (segments go by "
                            "name, label maps by value)"
                        )
        notes = []
        if found:
            procedure = replace(procedure, regions=tuple(sorted(set.intersection(*found))))
            for name in sorted(set.union(*found) - set(procedure.regions)):
                lacking = [name not in each for each in found]
                line = self.entries[lacking.index(True)].row.line
                notes.append(
                    f"Not used: {name}, missing in {sum(lacking)} pairs (first in line {line})."
                )
        # One patient's layout is only a convention for the axes. A mean would have to be fitted.
        fixed = self.entries[0].scan("fixed")
        anatomy = procedure.anatomy(fixed, self._labels(self.entries[0], fixed))
        return Survey(procedure, bool(is_flat), layout(anatomy.points_mm), notes)

    def deformations(self, survey: Survey, progress: Progress) -> Iterator[Deformation | None]:
        """None for a pair whose scans did not match."""
        for entry in self._announced("registering pair", progress):
            with entry.blamed():
                fixed = entry.scan("fixed")
                anatomy = survey.procedure.anatomy(fixed, self._labels(entry, fixed))
                transform = self._transform(entry, fixed)
            yield Deformation.of(transform, anatomy, survey.reference) if transform else None

    def _announced(self, doing: str, progress: Progress) -> Iterator[Entry]:
        for index, entry in enumerate(self.entries):
            progress(f"{doing} {index + 1} of {len(self.entries)}", index / len(self.entries))
            yield entry

    def _transform(self, entry: Entry, fixed: Image) -> Transform | None:
        procedure, files = self.procedure, entry.case.files
        sources = [files[role] for role in ("fixed", "moving", *procedure.steering)]
        if procedure.registration.model:
            sources.append(model_file(procedure.registration.model))
        recipe = procedure.settings_for_the_record(), procedure.steering, entry.case.frames
        place = self.cache.entry(sources, recipe)
        if not (archive := self.cache.read(place)):
            result = procedure.register(fixed, entry.scan("moving"), files)
            arrays = {"matrix": result.transform.matrix}
            if isinstance(field := result.transform.steps[0], DisplacementField):
                arrays |= {"vectors_mm": field.vectors_mm, "grid": field.grid.voxel_to_world}
            archive = Archive(KIND, {"succeeded": result.succeeded}, arrays)
            archive.write(place)
        if not archive.description["succeeded"]:
            return None
        affine = Affine(archive.arrays["matrix"])
        if (vectors_mm := archive.arrays.get("vectors_mm")) is None:
            return Transform((affine,))
        return Transform((DisplacementField(vectors_mm, _grid(archive, vectors_mm)), affine))

    def _labels(self, entry: Entry, fixed: Image) -> LabelMap | None:
        procedure, files = self.procedure, entry.case.files
        if procedure.source != "atlas":
            return procedure.labels(
                fixed, files["fixed_labels"] if procedure.source == "labels" else None
            )
        sources = [files["fixed"], model_file(procedure.atlas)]
        place = self.cache.entry(sources, ("regions", entry.case.frames.get("fixed")))
        if archive := self.cache.read(place):
            voxels = archive.arrays["labels"]
            segments = (Segment(value, name=name) for value, name in archive.description["names"])
            return LabelMap((Image(voxels, _grid(archive, voxels)),), tuple(segments))
        if labels := procedure.labels(fixed, None):
            (layer,), names = labels.layers, [(each.value, each.name) for each in labels.segments]
            arrays = {"labels": layer.voxels, "grid": layer.grid.voxel_to_world}
            Archive(KIND, {"names": names}, arrays).write(place)
        return labels


def _grid(archive: Archive, values: np.ndarray) -> Grid:
    return Grid(as_shape(values.shape[-3:]), archive.arrays["grid"])
