"""The border with SimpleITK: its images, its file names and its errors."""

import locale
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid, as_shape
from ..geometry.image import Image
from .paths import DETACHED_ENDINGS, ending, with_data_files

MAX_VOXELS = 1 << 31  # of all frames together; a whole-body CT has a quarter of it
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)

Header = sitk.Image | sitk.ImageFileReader

# ITK's HDF5 crashes when two threads enter it, and is asked about files of every format.
_one_thread = threading.RLock()


def grid_from_sitk(header: Header, name: str = "the image") -> Grid:
    """The grid of the first three axes."""
    dimension = header.GetDimension()
    used = min(dimension, 3)
    direction = np.reshape(header.GetDirection(), (dimension, dimension))
    matrix = np.eye(4)
    matrix[:used, :used] = (direction * header.GetSpacing())[:used, :used]
    matrix[:used, 3] = header.GetOrigin()[:used]
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(f"{name} has no usable spacing, origin or direction in its header")
    return Grid(as_shape((*header.GetSize()[:used], 1)[2::-1]), matrix[:, [2, 1, 0, 3]])


def to_sitk(voxels: np.ndarray, grid: Grid, dimension: int = 3) -> sitk.Image:
    """An image of `voxels`, which may have components on a fourth axis."""
    is_vector = voxels.ndim == 4
    order = [0, 1, 2]
    if dimension == 2:
        order.insert(0, order.pop(int(np.abs(grid.axes[2]).argmax())))
        voxels = np.moveaxis(voxels, order[0], 0)[0]
    columns = order[::-1][:dimension]
    image = sitk.GetImageFromArray(
        voxels.view(np.uint8) if voxels.dtype == bool else voxels, is_vector
    )
    image.SetSpacing(grid.spacing_mm[columns].tolist())
    image.SetDirection(grid.axes[:dimension, columns].ravel().tolist())
    image.SetOrigin(grid.voxel_to_world[:dimension, 3].tolist())
    return image


def channels_from_sitk(image: sitk.Image, name: str = "the image") -> list[Image]:
    """One image for each component or time point."""
    grid = grid_from_sitk(image, name)
    voxels = sitk.GetArrayFromImage(image)
    if np.iscomplexobj(voxels):
        raise InputError(f"{name} has complex voxels; save its magnitude")
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    dimension = min(image.GetDimension(), 3)
    return [Image(channel, grid, dimension) for channel in voxels.reshape(-1, *grid.shape)]


def frames_from_sitk(image: sitk.Image, name: str = "the image", color: bool = True) -> list[Image]:
    """The image's time points. A picture is one frame: its grey, or if `color` its luminance."""
    channels = channels_from_sitk(image, name)
    first, count = channels[0], image.GetNumberOfComponentsPerPixel()
    if not 2 <= count <= 4 or image.GetDimension() > 3:
        return channels
    paints = [channel.voxels for channel in channels[: 3 if count > 2 else 1]]  # without alpha
    if first.dimension > 2 and count == 2:
        return channels
    if all(np.array_equal(first.voxels, paint) for paint in paints[1:]):
        return [first]
    if not first.grid.is_flat:  # they may as well be time points
        return channels
    if not color:
        raise InputError(f"{name} is in colour; a label map needs one number for each pixel")
    luminance = np.stack(paints, axis=-1) @ LUMINANCE
    if first.voxels.dtype.kind != "f":
        luminance = np.rint(luminance).astype(first.voxels.dtype)
    return [Image(luminance, first.grid, first.dimension)]


@contextmanager
def reading(path: Path, kind: str, shown: Path | None = None) -> Iterator[str]:
    """Yield a name under which ITK reads this very file, and turn its errors into one line."""
    suffix = ending(path)
    # Given scan.nii.gz, the NIfTI library takes the voxels of a scan.nii beside it.
    shadowed = suffix == ".nii.gz" and path.with_suffix("").exists()
    misnamed = not path.name.endswith(suffix) and suffix not in DETACHED_ENDINGS
    try:
        if shadowed or misnamed or not _can_name(path):
            with _scratch_folder() as folder, _one_thread:
                for file in with_data_files(path):
                    renamed = file == path or ending(file) in (".hdr", ".img")
                    shutil.copyfile(file, folder / (_copy_name(file) if renamed else file.name))
                yield str(folder / _copy_name(path))
        else:
            with _one_thread:
                yield str(path)
    except RuntimeError as error:
        raise InputError(f"{shown or path} cannot be read as {kind}: {_cause(error)}") from None


@contextmanager
def writing(path: Path) -> Iterator[str]:
    """Yield a name that ITK can write whatever the case of `path`, and move the file there."""
    with nullcontext(path.parent) if _can_name(path.parent) else _scratch_folder() as folder:
        plain = folder / f"itk{ending(path)}"
        try:
            with _one_thread:
                yield str(plain)
            # Most of ITK's writers stop in silence on a full disk. Then one more byte fails too.
            with plain.open("ab", buffering=0) as file:
                size = file.tell()
                file.write(b"\0")
                file.truncate(size)
        except (RuntimeError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else "is the disk full?"
            raise OSError(f"{path.name} could not be written: {cause}") from error
        shutil.move(plain, path)


def check_voxel_count(count: int, path: Path) -> None:
    if not 0 < count <= MAX_VOXELS:
        raise InputError(f"{path} declares {count:,} voxels; the limit is {MAX_VOXELS:,}")


def _can_name(path: Path) -> bool:
    """SimpleITK hands on UTF-8, which Windows reads in its own code page; other bytes abort it."""
    name = str(path.absolute())
    return name.encode(locale.getencoding(), "ignore") == name.encode("utf-8", "replace")


def _copy_name(path: Path) -> str:
    return f"copy{ending(path).encode('ascii', 'ignore').decode()}"


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """On Windows the user's own temporary folder is named after them, accents and all."""
    usable = _can_name(Path(tempfile.gettempdir()))
    parent = None if usable else Path(os.environ.get("SYSTEMROOT", "/"), "Temp")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def _cause(error: RuntimeError) -> str:
    """ITK's reason, without its source lines and addresses."""
    message = str(error)
    if kind := re.search(r'Could not create an instance of "?([A-Za-z0-9]+)', message):
        return f"SimpleITK does not know its {kind[1]}; in Slicer, convert it to a grid transform"
    if "Unable to determine ImageIO" in message or "Could not create Transform IO" in message:
        return "it is damaged, or in a format that is not known"
    if "Error reading" in message or "File cannot be read" in message:
        return "it is cut short or damaged, or its data file is missing"
    reason = message.partition("\n")[2] or message
    reason = re.sub(r"(ITK ERROR|itk::ERROR|sitk::ERROR): (\w+ ?\(\w+\): )?", "", reason)
    return " ".join(reason.split())[:200]
