"""A scan's segmentation, as the user gets it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..files.images import image_to_sitk
from ..files.labels import LabelMap, write_labels
from ..files.paths import PathLike
from ..geometry.image import Image
from .shares import Shares
from .structures import Structures

CERTAINTY_KEY = "Segmentation_DeepRegisterCertainty"
NO_MATCH_MESSAGE = "the scan does not resemble the labelled ones, or nothing was found in it"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`labels` lie on the scan's own grid. `certainty`, from 0 to 1, is for ranking scans.

    It is 0 if nothing was found, or if the scan does not resemble the labelled ones.
    """

    labels: LabelMap
    certainty: float

    @classmethod
    def of(
        cls, shares: Shares, structures: Structures, scan: Image, matched: bool
    ) -> "Segmentation":
        numbers = shares.on_grid(scan.grid, structures.classes).first.numpy()
        labels, certainty = structures.label_map(numbers, scan), shares.certainty * matched
        labels.header[CERTAINTY_KEY] = f"{certainty:.4f}"
        return cls(labels, certainty)

    @property
    def succeeded(self) -> bool:
        return self.certainty > 0

    @property
    def volumes_ml(self) -> dict[str, float]:
        return volumes_ml(self.labels)

    def to_sitk(self) -> sitk.Image:
        return image_to_sitk(self.labels.layers[0])

    def write(self, path: PathLike) -> None:
        """Only `.seg.nrrd` keeps the names and colours."""
        write_labels(self.labels, Path(path).expanduser())


def volumes_ml(labels: LabelMap) -> dict[str, float]:
    voxel_ml = abs(np.linalg.det(labels.grid.voxel_to_world)) / 1000
    counts = [
        dict(zip(*np.unique(layer.voxels[layer.voxels != 0], return_counts=True), strict=True))
        for layer in labels.layers
    ]
    volumes: dict[str, float] = {}
    for segment in labels.segments:
        own_ml = float(voxel_ml * counts[segment.layer].get(segment.value, 0))
        volumes[segment.name] = volumes.get(segment.name, 0.0) + own_ml
    return volumes
