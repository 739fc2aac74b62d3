"""Images: NIfTI, NRRD, MetaImage, DICOM, PNG, TIFF and whatever else ITK reads."""

import glob
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid, affine_matrix, as_shape
from ..geometry.image import Image
from . import itk, nifti
from .atomic import atomic_file
from .paths import PathLike, ending, existing, is_dicom_file

VOLUME_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
PICTURE_ENDINGS = (".png", ".tif", ".tiff")
DETACHED_ENDINGS = (".mhd", ".nhdr", ".hdr", ".img")  # the voxels and the header are two files

ROUNDING_VOXELS = 0.1  # a shear below this comes from the few decimals of a header

ImageSource = PathLike | sitk.Image | Image


def read_image(path: PathLike, frame: int | None = None, frame_option: str = "") -> Image:
    """Read a file, or a DICOM series from its folder or from any of its files.

    `frame`, counted from 0, picks a time point of a 4D image. `frame_option` is how the caller's
    user gives it, for the message.
    """
    return _one_frame(read_frames(path), str(path), frame, frame_option)


def image_from_sitk(image: sitk.Image) -> Image:
    return _one_frame(itk.frames_from_sitk(image), "the image", None, "")


def image_to_sitk(image: Image) -> sitk.Image:
    return itk.to_sitk(image.voxels, image.grid, image.dimension)


def as_image(source: ImageSource) -> Image:
    if isinstance(source, Image):
        return source
    return image_from_sitk(source) if isinstance(source, sitk.Image) else read_image(source)


def read_frames(path: PathLike, color: bool = True) -> list[Image]:
    """Every time point of an image. Without `color`, a picture in colour is refused."""
    path = existing(path)
    if _is_dicom(path):
        from .dicom import read_series  # pydicom is slow to import

        return read_series(path)
    return itk.frames_from_sitk(read_sitk(path), str(path), color)


def read_colors(path: Path) -> list[Image]:
    """The red, green and blue of a 2D picture in colour; nothing for any other image."""
    if ending(path) not in (*PICTURE_ENDINGS, ".jpg", ".jpeg", ".bmp"):
        return []
    picture = read_sitk(path)
    if picture.GetDimension() > 2 or picture.GetNumberOfComponentsPerPixel() < 3:
        return []
    red, *others = colors = itk.channels_from_sitk(picture)[:3]
    return [] if all(np.array_equal(red.voxels, other.voxels) for other in others) else colors


def read_grid(path: PathLike) -> tuple[Grid, int]:
    """An image's grid and dimension, from the header where that is enough."""
    path = existing(path)
    if _is_dicom(path):
        image = read_frames(path)[0]
        return image.grid, image.dimension
    with itk.reading(path, "an image") as name:
        header = _open(name, path)
    return itk.grid_from_sitk(header, str(path)), min(header.GetDimension(), 3)


def read_sitk(path: Path) -> sitk.Image:
    """The file as ITK reads it, once its header has passed our checks."""
    with itk.reading(path, "an image") as name:
        reader = _open(name, path)
        if not nifti.is_nifti(reader):
            return reader.Execute()
        nifti.check_complete(reader, path)
        return nifti.with_nans(reader.Execute(), reader, path)


def files_of(path: Path) -> list[Path]:
    """Every file that reading `path` may use: a series' slices, or a header's data."""
    if _is_dicom(path):
        nearby = path.rglob("*") if path.is_dir() else path.parent.iterdir()
        slices = sorted(file for file in nearby if file.is_file() and is_dicom_file(file))
        return slices if path.is_dir() else [path, *slices]
    if ending(path) not in DETACHED_ENDINGS:
        return [path]
    # A header may name its data, list it or give a pattern.
    header = path.read_text("utf-8", errors="replace") if ending(path) != ".img" else ""
    named = re.split(r"(?im)^(?:ElementDataFile\s*=|data ?file:)", header)[1:]
    lines = [line.strip() for text in named for line in text.splitlines()]
    patterns = [
        re.sub(r"%\d*d", "*", glob.escape(line.split()[0])) for line in lines if "%" in line
    ]
    candidates = {path.parent / line for line in lines}
    for pattern in (f"{glob.escape(path.stem)}.*", *patterns):
        candidates.update(path.parent.glob(pattern))
    return sorted(filter(os.path.isfile, candidates))


def write_image(image: Image, path: PathLike) -> None:
    """Write atomically, in the format that the ending names."""
    write_channels([image], Path(path))


def write_channels(
    channels: Sequence[Image], path: Path, header: dict[str, str] | None = None
) -> None:
    """Write images on one grid as the components of one file."""
    first = channels[0]
    voxels = np.stack([item.voxels for item in channels], -1) if len(channels) > 1 else first.voxels
    image = itk.to_sitk(voxels, first.grid, first.dimension)
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    write_sitk(image, path)


def write_sitk(image: sitk.Image, path: Path) -> None:
    grid = itk.grid_from_sitk(image)
    check_format(path, grid, image.GetDimension(), sitk.GetArrayViewFromImage(image).dtype)
    with atomic_file(path) as staged, itk.writing(staged) as name:
        sitk.WriteImage(image, name, useCompression=ending(path) != ".nii", compressionLevel=1)


def check_format(path: Path, grid: Grid, dimension: int, pixel_type: np.dtype) -> None:
    """Refuse an ending whose format would lose the image's values or its place in the world."""
    suffix = ending(path)
    if suffix not in VOLUME_ENDINGS + PICTURE_ENDINGS:
        known = ", ".join(VOLUME_ENDINGS + PICTURE_ENDINGS)
        raise InputError(f"{path}: an image's name must end in one of {known}")
    if suffix in nifti.ENDINGS and rectangular(grid) is not grid:
        raise InputError(f"{path}: NIfTI cannot hold a sheared grid (gantry tilt); use .nrrd")
    if suffix in PICTURE_ENDINGS:
        plain = Grid.axis_aligned(grid.shape, (1.0, *grid.spacing_mm[1:]))
        if dimension != 2 or not grid.matches(plain):
            raise InputError(f"{path}: {suffix} cannot say where this image lies; use .nrrd")
        storable = ["uint8", "uint16"] + ["int8", "int16", "float32"] * (suffix != ".png")
        if pixel_type.name not in storable:
            raise InputError(f"{path}: {suffix} cannot hold {pixel_type.name} pixels; use .nrrd")


def rectangular(grid: Grid) -> Grid:
    """`grid` itself or, if it is sheared, a grid with right angles that covers it."""
    axes, steps = np.linalg.qr(grid.voxel_to_world[:3, 2::-1])  # rows and slices keep their planes
    linear = (axes * np.diag(steps))[:, ::-1]
    upright = Grid(grid.shape, affine_matrix(linear, grid.to_world([0, 0, 0])))
    corners = upright.to_voxel(grid.corners_mm)
    if np.abs(corners - grid.to_voxel(grid.corners_mm)).max() < ROUNDING_VOXELS:
        return grid
    first, last = np.round(corners.min(axis=0) + 0.5), np.round(corners.max(axis=0) - 0.5)
    return upright.region(first, as_shape(last - first + 1))


def _open(name: str, path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(name)
    if ending(path) == ".mhd":  # ITK knows this ending only in lower case
        reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    voxel_count = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    if not 0 < voxel_count <= itk.MAX_VOXELS:
        raise InputError(f"{path} declares {voxel_count:,} voxels; the limit is {itk.MAX_VOXELS:,}")
    if nifti.is_nifti(reader):
        nifti.check_unsheared(reader, path)
    return reader


def _is_dicom(path: Path) -> bool:
    return path.is_dir() or is_dicom_file(path)


def _one_frame(frames: list[Image], name: str, frame: int | None, option: str) -> Image:
    if frame is None and len(frames) > 1:
        remedy = f"pick one with {option} N (from 0)" if option else "give one of them"
        raise InputError(f"{name} is 4D, with {len(frames)} frames or components; {remedy}")
    if not 0 <= (frame or 0) < len(frames):
        raise InputError(f"{name} has no frame {frame}: its frames are 0 to {len(frames) - 1}")
    image = frames[frame or 0]
    return Image(np.ascontiguousarray(image.voxels), image.grid, image.dimension)
