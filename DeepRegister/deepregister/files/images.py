"""Images: NIfTI, NRRD, MetaImage, DICOM, PNG, TIFF and whatever else ITK reads."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid, affine_matrix, as_shape
from ..geometry.image import Image
from . import itk, nifti, pictures
from .atomic import atomic_file
from .paths import DETACHED_ENDINGS, PathLike, ending, existing, is_dicom_file, with_data_files

VOLUME_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
PICTURE_ENDINGS = (".png", ".tif", ".tiff")
PHOTO_ENDINGS = (".jpg", ".jpeg", ".bmp")  # read, never written

TIGHTEST_PACKING = 1100  # deflate reaches 1032; ITK fills all memory before it misses the data
ROUNDING_VOXELS = 0.1  # a shear below this comes from the few decimals of a header

ImageSource = PathLike | sitk.Image | Image


def read_image(path: PathLike, frame: int | None = None, frame_option: str = "") -> Image:
    """Read a file, or a DICOM series from its folder or from any of its files.

    `frame`, counted from 0, picks a time point of a 4D image. `frame_option` is how the caller's
    user gives it, for the message.
    """
    return _one_frame(read_frames(path), str(path), frame, frame_option)


def image_from_sitk(image: sitk.Image, frame: int | None = None, frame_option: str = "") -> Image:
    return _one_frame(itk.frames_from_sitk(image), "the image", frame, frame_option)


def image_to_sitk(image: Image) -> sitk.Image:
    return itk.to_sitk(image.voxels, image.grid, image.dimension)


def as_image(source: ImageSource, frame: int | None = None, frame_option: str = "") -> Image:
    if isinstance(source, Image):
        return source
    if isinstance(source, sitk.Image):
        return image_from_sitk(source, frame, frame_option)
    return read_image(source, frame, frame_option)


def read_frames(path: PathLike, color: bool = True) -> list[Image]:
    """Every time point of an image. Without `color`, a picture in colour is refused."""
    path = existing(path)
    if _is_dicom(path):
        from .dicom import read_series  # pydicom is slow to import

        return read_series(path)
    image = read_sitk(path)
    painted = image.GetDimension() == 2 and image.GetNumberOfComponentsPerPixel() > 2
    if not color and painted and (indices := pictures.palette_indices(path)).size:
        return [Image(indices[None], itk.grid_from_sitk(image), 2)]
    return itk.frames_from_sitk(image, str(path), color)


def read_colors(path: Path) -> list[Image]:
    """The red, green and blue of a 2D picture in colour; nothing for any other image."""
    if ending(path) not in PICTURE_ENDINGS + PHOTO_ENDINGS:
        return []
    picture = read_sitk(path)
    if picture.GetDimension() > 2 or picture.GetNumberOfComponentsPerPixel() < 3:
        return []
    red, *others = colors = itk.channels_from_sitk(picture)[:3]
    return [] if all(np.array_equal(red.voxels, other.voxels) for other in others) else colors


def read_grid(path: PathLike) -> tuple[Grid, int]:
    """An image's grid and dimension, from the header where that is enough."""
    path = existing(path)
    if _is_dicom(path) or ending(path) in PICTURE_ENDINGS:
        image = read_frames(path)[0]
        return image.grid, image.dimension
    with itk.reading(path, "an image") as name:
        header = _open(name, path)
    return itk.grid_from_sitk(header, str(path)), min(header.GetDimension(), 3)


def read_sitk(path: Path) -> sitk.Image:
    """The file as ITK reads it, once its header has passed our checks."""
    if (picture := pictures.read_beyond_itk(path)) is not None:
        return picture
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
    return with_data_files(path)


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
    itk.check_voxel_count(voxel_count, path)
    stored_bytes = sum(file.stat().st_size for file in with_data_files(path))
    at_most_deflated = ending(path) in VOLUME_ENDINGS + DETACHED_ENDINGS
    if at_most_deflated and voxel_count > TIGHTEST_PACKING * stored_bytes:
        raise InputError(f"{path} is cut short or damaged: too small for {voxel_count:,} voxels")
    space = reader.GetMetaData("NRRD_space") if reader.HasMetaDataKey("NRRD_space") else ""
    if space.endswith("anterior-superior-time"):  # ITK turns only 3D spaces into LPS
        raise InputError(f"{path} lies in the space {space}, which ITK misreads; save it as NIfTI")
    if nifti.is_nifti(reader):
        nifti.check_placed(reader, path)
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
