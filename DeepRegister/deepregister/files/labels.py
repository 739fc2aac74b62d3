"""Label maps, Slicer segmentations (`.seg.nrrd`) and masks."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid
from ..geometry.image import Image
from . import itk
from .images import ImageSource, as_image, read_frames, read_sitk, write_channels
from .paths import PathLike, ending, existing

MAX_LABELS = 10_000
WHOLE_NUMBER_TOLERANCE = 0.01  # NIfTI's scale factors leave labels such as 2.9999


@dataclass(frozen=True)
class Segment:
    """The voxels of a layer that hold `value`. `color` is RGB from 0 to 1."""

    value: int
    layer: int = 0
    name: str = ""
    color: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class LabelMap:
    """Integer images on one grid; segments that overlap lie in different layers. 0 is nothing.

    `header` holds a `.seg.nrrd`'s own fields, so that they survive when it is written again.
    """

    layers: tuple[Image, ...]
    segments: tuple[Segment, ...]
    header: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_image(cls, image: Image, name: str = "the label map") -> "LabelMap":
        layer = _whole_numbers(image, name)
        values = distinct_values(layer.voxels)
        if len(values) > MAX_LABELS:
            raise InputError(
                f"{name} has {len(values):,} values; the limit is {MAX_LABELS:,} labels"
            )
        return cls((layer,), tuple(Segment(int(value)) for value in values if value))

    @property
    def grid(self) -> Grid:
        return self.layers[0].grid


LabelSource = ImageSource | LabelMap


def read_labels(path: PathLike) -> LabelMap:
    path = existing(path)
    if segmentation := read_segmentation(path):
        return segmentation
    return LabelMap.from_image(_only_frame(path, color=False), str(path))


def as_labels(source: LabelSource) -> LabelMap:
    if isinstance(source, LabelMap):
        return source
    if isinstance(source, Image | sitk.Image):
        return LabelMap.from_image(as_image(source))
    return read_labels(source)


def as_mask(source: LabelSource) -> Image:
    """1 in any label or segment. A soft mask is cut at half of its maximum."""
    if not isinstance(source, Image | sitk.Image | LabelMap):
        path = existing(source)
        source = read_segmentation(path) or _only_frame(path, color=True)
    layers = source.layers if isinstance(source, LabelMap) else (as_image(source),)
    inside = np.zeros(layers[0].grid.shape, bool)
    for layer in layers:
        is_hard = has_whole_numbers(layer.voxels)
        inside |= layer.voxels > (0.5 if is_hard else np.nanmax(layer.voxels) / 2)
    return replace(layers[0], voxels=inside.view(np.uint8))


def read_segmentation(path: Path) -> LabelMap | None:
    """None unless the file is a Slicer segmentation."""
    if ending(path) not in (".nrrd", ".nhdr") or not path.is_file():
        return None
    with itk.reading(path, "an image") as name:
        reader = sitk.ImageFileReader()
        reader.SetFileName(name)
        reader.ReadImageInformation()
    header = {
        key: reader.GetMetaData(key)
        for key in reader.GetMetaDataKeys()
        if key.startswith("Segment")
    }
    numbers = sorted(
        {int(match[1]) for key in header if (match := re.match(r"Segment(\d+)_", key))}
    )
    if not numbers:
        return None
    if len(numbers) > MAX_LABELS:
        raise InputError(f"{path} has {len(numbers):,} segments; the limit is {MAX_LABELS:,}")
    layers = [
        _whole_numbers(layer, str(path))
        for layer in itk.channels_from_sitk(read_sitk(path), str(path))
    ]
    try:
        segments = tuple(_segment(header, number, layers) for number in numbers)
    except (IndexError, ValueError):
        raise InputError(
            f"{path} describes its segments in a way that does not fit its voxels"
        ) from None
    return LabelMap(tuple(layers), segments, header)


def write_labels(labels: LabelMap, path: PathLike) -> None:
    """Only `.seg.nrrd` keeps names, colours and overlapping segments."""
    check_format(labels, Path(path))
    is_segmentation = ending(Path(path)) == ".nrrd" and any(item.name for item in labels.segments)
    write_channels(
        labels.layers, Path(path), _segmentation_header(labels) if is_segmentation else None
    )


def check_format(labels: LabelMap, path: Path) -> None:
    if len(labels.layers) > 1 and ending(path) != ".nrrd":
        raise InputError(f"{path} cannot hold segments that overlap; use .seg.nrrd")


def has_whole_numbers(voxels: np.ndarray) -> bool:
    return voxels.dtype.kind != "f" or not np.any(
        np.abs(voxels - np.rint(voxels)) > WHOLE_NUMBER_TOLERANCE
    )


def distinct_values(voxels: np.ndarray) -> np.ndarray:
    """Sorted. Label maps are made of runs, and only each run's first voxel needs sorting."""
    flat = voxels.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1]))


def _only_frame(path: Path, color: bool) -> Image:
    first, *others = read_frames(path, color)
    if others:
        raise InputError(f"{path} is 4D; labels and masks need one volume, or a .seg.nrrd file")
    return first


def _whole_numbers(image: Image, name: str) -> Image:
    voxels = image.voxels
    if not has_whole_numbers(voxels):
        raise InputError(
            f"{name} has fractional values, so it is no label map; was it interpolated?"
        )
    if voxels.dtype.kind == "f":
        voxels = np.rint(np.nan_to_num(voxels, posinf=0, neginf=0))
        extremes = [np.min_scalar_type(int(value)) for value in (voxels.min(), voxels.max())]
        if (pixel_type := np.result_type(*extremes)).kind not in "iu":
            raise InputError(f"{name} has values too large for labels")
        voxels = voxels.astype(pixel_type)
    return replace(
        image, voxels=np.ascontiguousarray(voxels, np.uint8 if voxels.dtype == bool else None)
    )


def _segment(header: dict[str, str], number: int, layers: list[Image]) -> Segment:
    """Before Slicer 4.11 each segment had a layer to itself, and no stated value."""
    prefix = f"Segment{number}_"
    layer = int(header.get(prefix + "Layer", number))
    voxels = layers[layer].voxels
    value = int(header.get(prefix + "LabelValue") or voxels.max() or 1)
    color = tuple(float(share) for share in header.get(prefix + "Color", "").split())
    if layer < 0 or len(color) not in (0, 3) or not all(0 <= share <= 1 for share in color):
        raise ValueError
    return Segment(value, layer, header.get(prefix + "Name", ""), color)


def _segmentation_header(labels: LabelMap) -> dict[str, str]:
    header = {"Segmentation_MasterRepresentation": "Binary labelmap"} | labels.header
    header["Segmentation_ReferenceImageExtentOffset"] = "0 0 0"
    if parameters := header.get(key := "Segmentation_ConversionParameters"):
        # Left in, the old reference geometry would have Slicer edit on the old grid.
        header[key] = re.sub(r"Reference image geometry\|[^&]*&?", "", parameters)
    for number, segment in enumerate(labels.segments):
        header.setdefault(f"Segment{number}_ID", f"Segment_{number + 1}")
        fields = {
            "Name": segment.name,
            "LabelValue": str(segment.value),
            "Layer": str(segment.layer),
            "Color": " ".join(f"{share:g}" for share in segment.color or (0.5, 0.5, 0.5)),
            "Extent": " ".join(f"0 {size - 1}" for size in labels.grid.shape[::-1]),
        }
        header |= {f"Segment{number}_{name}": value for name, value in fields.items()}
    return header
