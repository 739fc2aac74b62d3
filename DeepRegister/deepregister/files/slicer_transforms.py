"""ITK transform files as lists of numbers, for the kinds that Slicer writes and SimpleITK lacks."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError

ITK3_BSPLINE, THIN_PLATE = "BSplineDeformableTransform", "ThinPlateSplineKernelTransform"
BSPLINES = ("BSplineTransform", ITK3_BSPLINE)
FIELD = "DisplacementFieldTransform"
SPLINE_REACH = 3  # control points beyond which Slicer's B-spline has faded to nothing


@dataclass(frozen=True, eq=False)
class Entry:
    """One transform of a file. Slicer marks an inverse by putting `Inverse` before the kind."""

    kind: str
    inverted: bool
    dimension: int
    parameters: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, title: str, parameters: object, fixed: object) -> "Entry":
        """Raises `ValueError` for numbers that do not fit the kind."""
        if not (name := re.fullmatch(r"(Inverse)?([A-Za-z0-9]+)_\w+_([23])_\3", title)):
            raise ValueError(f"{title!r} is no 2D or 3D transform")
        numbers = (np.asarray_chkfinite(values, float).ravel() for values in (parameters, fixed))
        entry = cls(name[2], bool(name[1]), int(name[3]), *numbers)
        if entry.kind in (*BSPLINES, FIELD):  # ITK would allocate whatever size is stated
            size, dimension = entry.fixed[: entry.dimension], entry.dimension
            if (size < 1).any() or entry.parameters.size != dimension * math.prod(size.tolist()):
                raise ValueError("some of its parameters are missing")
        return entry

    @property
    def needs_slicer(self) -> bool:
        return self.inverted or self.kind in (ITK3_BSPLINE, THIN_PLATE)

    def to_sitk(self, bulk: np.ndarray | None = None) -> sitk.Transform:
        """An ITK 3 B-spline adds to its `bulk` matrix; the result goes before that matrix."""
        dimension = self.dimension
        if self.kind == "IdentityTransform":
            return sitk.AffineTransform(dimension)
        if self.kind in ("AffineTransform", "Rigid3DTransform"):
            affine = sitk.AffineTransform(dimension)
            affine.SetFixedParameters(self.fixed.reshape(dimension).tolist())
            affine.SetParameters(self.parameters.reshape(dimension**2 + dimension).tolist())
            return affine
        if self.kind == FIELD:
            vectors = self.parameters.reshape(*self._shape, dimension)
            return sitk.DisplacementFieldTransform(self._image(vectors, 0))
        if self.kind not in BSPLINES:
            raise ValueError(f"a {self.kind} cannot be combined with Slicer's own kinds")
        vectors = self.parameters.reshape(dimension, -1)
        if bulk is not None:
            vectors = np.linalg.solve(bulk[:dimension, :dimension], vectors)
        padded = (np.pad(values.reshape(self._shape), SPLINE_REACH) for values in vectors)
        return sitk.BSplineTransform([self._image(values, SPLINE_REACH) for values in padded], 3)

    @property
    def _shape(self) -> list[int]:
        return self.fixed[: self.dimension].astype(int).tolist()[::-1]

    def _image(self, values: np.ndarray, margin: int) -> sitk.Image:
        _, origin_mm, spacing_mm, *direction = self.fixed.reshape(3 + self.dimension, -1)
        image = sitk.GetImageFromArray(values, isVector=values.ndim > self.dimension)
        image.SetSpacing(spacing_mm.tolist())
        image.SetDirection(np.ravel(direction).tolist())
        image.SetOrigin((origin_mm - margin * np.array(direction) @ spacing_mm).tolist())
        return image


def entries_in_text(text: str, path: Path) -> list[Entry]:
    entries = []
    try:
        for block in re.split(r"^Transform:", text, flags=re.MULTILINE)[1:]:
            title, lines = block.partition("\n")[0].strip(), {}
            if not title.startswith("CompositeTransform"):
                lines = dict(re.findall(r"^(\w*Parameters):(.*)", block, re.MULTILINE))
                if lines.keys() != {"Parameters", "FixedParameters"}:
                    raise ValueError("some of its parameters are missing")
            numbers = (lines.get(key, "").split() for key in ("Parameters", "FixedParameters"))
            entries.append(Entry.of(title, *numbers))
    except ValueError as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from None
    return entries


def entries_in_hdf5(path: Path) -> list[Entry]:
    import h5py  # most files need only SimpleITK

    with h5py.File(path, "r") as file:
        entries = []
        for number in range(len(file["TransformGroup"])):
            # Older releases of ITK misspell "Transform" in these names.
            group = file[f"TransformGroup/{number}"]
            stored = {re.sub("^Trans?form", "", name): item for name, item in group.items()}
            numbers = (stored.get(key, ()) for key in ("Parameters", "FixedParameters"))
            entries.append(Entry.of(stored["Type"].asstr()[0], *numbers))
        return entries
