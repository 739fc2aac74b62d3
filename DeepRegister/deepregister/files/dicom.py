"""DICOM series, placed by each slice's own position: tilted and unevenly spaced ones too."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid, affine_matrix
from ..geometry.image import Image
from . import itk
from .paths import is_dicom_file

SAME_PLACE_MM = 0.01
EVEN_STEPS = 0.05  # share of a step by which a slice may miss its place: positions are rounded
WIDEST_GAP = 6  # times the usual step; across more, interpolation would invent anatomy
MAX_UPSAMPLING = 4  # of an uneven series, whose smallest step may be tiny
BESIDE_SCANS = ("RTDOSE", "SEG")  # modalities that often lie in their scan's folder


@dataclass(frozen=True)
class Slice:
    path: Path
    index_in_file: int
    instance: int
    uid: str
    series: str
    title: str
    shape: tuple[int, int]
    position_mm: np.ndarray
    steps_mm: np.ndarray  # columns: to the next row, and to the next column
    thickness_mm: float
    modality: str

    def stacks_with(self, other: "Slice") -> bool:
        same_lattice = np.allclose(self.steps_mm, other.steps_mm, atol=1e-3)
        return (self.series, self.shape) == (other.series, other.shape) and same_lattice


def read_series(path: Path) -> list[Image]:
    """The frames of a folder's only series, or of the series to which a file belongs."""
    if path.is_dir():
        stacks = _stacks([file for file in sorted(path.rglob("*")) if file.is_file()])
        stacks = [stack for stack in stacks if stack[0].modality not in BESIDE_SCANS] or stacks
        if not stacks:
            raise InputError(f"{path} is a folder without a DICOM image that has a position")
        if len(stacks) > 1:
            listed = "; ".join(
                f"{stack[0].title.strip()}, {len(stack)} slices: {stack[0].path.relative_to(path)}"
                for stack in stacks[:8]
            )
            raise InputError(
                f"{path} holds {len(stacks)} DICOM series; pick one by giving a file of "
                f"it ({listed})"
            )
        return _frames(stacks[0], path)
    if not (given := _slices(path)):
        return _radiograph(path)
    if not all(given[0].stacks_with(item) for item in given):
        raise InputError(f"{path} holds slices in several orientations, not one volume")
    stacks = _stacks([file for file in sorted(path.parent.iterdir()) if file.is_file()])
    return _frames(next(stack for stack in stacks if stack[0].stacks_with(given[0])), path)


def _radiograph(path: Path) -> list[Image]:
    """A single picture without a position, as a 2D image."""
    image = _decoded(path)
    if image.GetDepth() > 1:
        raise InputError(
            f"{path} has {image.GetDepth()} frames, but not their positions; convert it "
            "to NRRD in Slicer"
        )
    return itk.frames_from_sitk(image[:, :, 0], str(path))


def _stacks(files: list[Path]) -> list[list[Slice]]:
    """A series falls into several stacks if it has a localizer. A file's copies count once."""
    distinct = {
        (item.series, item.uid, item.instance, item.index_in_file, *item.position_mm): item
        for file in files
        for item in _slices(file)
    }
    stacks: list[list[Slice]] = []
    for item in distinct.values():
        if home := next((stack for stack in reversed(stacks) if item.stacks_with(stack[0])), None):
            home.append(item)
        else:
            stacks.append([item])
    return stacks


def _slices(path: Path) -> list[Slice]:
    """The file's slices; none if it is no DICOM image, or has no position."""
    if not is_dicom_file(path):
        return []
    try:
        with path.open("rb") as file:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            bytes_left = path.stat().st_size - file.tell()
        kind = header.file_meta.get("MediaStorageSOPClassUID")
        if "Rows" not in header and (not kind or "Image Storage" in kind.name):
            raise EOFError  # pydicom reads a file that was cut short as far as it goes
        count = int(header.get("NumberOfFrames") or 1)
        itk.check_voxel_count(count * header.get("Rows", 0) * header.get("Columns", 0) or 1, path)
        if bytes_left < count * _plain_frame_bytes(header):
            raise EOFError  # SimpleITK before 2.6 fills in missing pixels without a word
        is_mosaic = "MOSAIC" in (header.get("ImageType") or ())
        placed = header.get("PerFrameFunctionalGroupsSequence") or _dose_offsets_mm(header)
        if count > max(len(placed), 1):
            return []
        slices = [item for index in range(count) if (item := _slice(header, path, index))]
    except InputError:
        raise
    except Exception as error:  # pydicom has no one error for a damaged file
        raise InputError(f"{path} is a damaged DICOM file ({type(error).__name__})") from None
    if is_mosaic and slices:
        raise InputError(f"{path} is a Siemens mosaic; convert the series with dcm2niix")
    return slices


def _dose_offsets_mm(header: pydicom.Dataset) -> list[float]:
    """Of an RT dose's frames from its first, along their normal."""
    offsets = np.array(header.get("GridFrameOffsetVector") or [], float).ravel()
    return (offsets - offsets[:1]).tolist()


def _plain_frame_bytes(header: pydicom.Dataset) -> int:
    """The least that a frame takes in the file: 0 where it may be compressed."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax not in (pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian):
        return 0
    return header.get("Rows", 0) * header.get("Columns", 0) * header.get("BitsAllocated", 0) // 8


def _slice(header: pydicom.Dataset, path: Path, index: int) -> Slice | None:
    def lookup(group: str, keyword: str) -> Any:
        own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
        for holder in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
            if holder.get(group):
                return holder.get(group)[0].get(keyword)
        return header.get(keyword)

    position = lookup("PlanePositionSequence", "ImagePositionPatient")
    orientation = lookup("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = lookup("PixelMeasuresSequence", "PixelSpacing")
    if not (position and orientation and spacing and header.get("Rows")):
        return None
    directions = np.array(orientation, float).reshape(2, 3)[::-1].T
    position_mm = np.array(position, float).reshape(3)
    if offsets_mm := _dose_offsets_mm(header):
        position_mm += offsets_mm[index] * np.cross(directions[:, 1], directions[:, 0])
    steps_mm = directions / np.linalg.norm(directions, axis=0) * np.array(spacing, float)
    if not (np.isfinite(position_mm).all() and np.linalg.norm(np.cross(*steps_mm.T)) > 0):
        raise ValueError
    return Slice(
        path,
        index,
        instance=int(header.get("InstanceNumber") or -1),
        uid=str(header.get("SOPInstanceUID", "")),
        series=str(header.get("SeriesInstanceUID", "")),
        title=f"series {header.get('SeriesNumber') or '?'} {header.get('SeriesDescription') or ''}",
        shape=(int(header.Rows), int(header.Columns)),
        position_mm=position_mm,
        steps_mm=steps_mm,
        thickness_mm=float(lookup("PixelMeasuresSequence", "SliceThickness") or 1.0),
        modality=str(header.get("Modality")),
    )


def _frames(stack: list[Slice], source: Path) -> list[Image]:
    """Slices at the same place are time points or echoes, in the order of their numbers."""
    itk.check_voxel_count(len(stack) * math.prod(stack[0].shape), source)
    normal = np.cross(stack[0].steps_mm[:, 1], stack[0].steps_mm[:, 0])
    normal /= np.linalg.norm(normal)
    places: list[list[Slice]] = []
    for item in sorted(stack, key=lambda item: item.position_mm @ normal):
        if not places or (item.position_mm - places[-1][0].position_mm) @ normal > SAME_PLACE_MM:
            places.append([])
        places[-1].append(item)
    if len({len(place) for place in places}) > 1:
        raise InputError(
            f"{source} has several slices at some positions only: it mixes acquisitions, "
            "or is incomplete"
        )
    ordered = [
        sorted(place, key=lambda item: (item.instance, item.index_in_file)) for place in places
    ]
    return [_volume(frame, normal, source) for frame in zip(*ordered, strict=True)]


def _volume(slices: tuple[Slice, ...], normal: np.ndarray, source: Path) -> Image:
    first = slices[0]
    # An enhanced file holds many slices.
    read = lru_cache(maxsize=1)(_dose if first.modality == "RTDOSE" else _pixels)
    voxels = np.stack([read(item.path)[item.index_in_file] for item in slices])
    step_mm = normal * first.thickness_mm
    if len(slices) > 1:
        offsets_mm = np.array([item.position_mm - first.position_mm for item in slices])
        shares = offsets_mm @ normal / (offsets_mm[-1] @ normal)
        pixel_mm = np.linalg.norm(first.steps_mm, axis=0).min()
        if np.abs(offsets_mm - np.outer(shares, offsets_mm[-1])).max() > pixel_mm / 4:
            raise InputError(
                f"{source} has slices that are shifted against each other, not one stack"
            )
        gaps_mm = np.diff(offsets_mm @ normal)
        if gaps_mm.max() > WIDEST_GAP * np.median(gaps_mm):
            raise InputError(f"{source} lacks slices: it has a gap of {gaps_mm.max():.3g} mm")
        voxels = _evenly_spaced(voxels, shares)
        step_mm = offsets_mm[-1] / (len(voxels) - 1)  # along the table: tilt shears the grid
    matrix = affine_matrix(np.column_stack([step_mm, first.steps_mm]), first.position_mm)
    return Image(voxels, Grid((len(voxels), *first.shape), matrix))


def _pixels(path: Path) -> np.ndarray:
    """Each file by itself, since each may have its own rescale slope and so its own type."""
    return itk.frames_from_sitk(_decoded(path), str(path))[0].voxels


def _dose(path: Path) -> np.ndarray:
    """In its own units, usually gray. ITK leaves out the scale factor."""
    try:
        file = pydicom.dcmread(path, force=True)
        stored = file.pixel_array.reshape(-1, file.Rows, file.Columns)
        return (stored * float(file.DoseGridScaling)).astype(np.float32)
    except Exception as error:  # as in reading the header
        raise InputError(f"{path} is a dose that cannot be read ({type(error).__name__})") from None


def _decoded(path: Path) -> sitk.Image:
    with itk.reading(path, "DICOM") as name:
        return sitk.ReadImage(name, imageIO="GDCMImageIO")


def _evenly_spaced(voxels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Interpolate slices that lie at `shares` of the stack's height onto even steps."""
    count = len(shares)
    if np.abs(shares * (count - 1) - np.arange(count)).max() <= EVEN_STEPS:
        return voxels
    steps = min(round(1 / np.diff(shares).min()), MAX_UPSAMPLING * (count - 1))
    even = np.empty((steps + 1, *voxels.shape[1:]), voxels.dtype)
    for index, place in enumerate(
        np.interp(np.linspace(0, 1, steps + 1), shares, np.arange(count))
    ):
        below = min(int(place), count - 2)
        blend = (below + 1 - place) * voxels[below] + (place - below) * voxels[below + 1]
        even[index] = np.rint(blend) if voxels.dtype.kind in "iu" else blend
    return even
