"""PNG and TIFF files that ITK refuses, or reads as something else."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import SimpleITK as sitk

from ..errors import InputError
from .itk import check_voxel_count
from .paths import ending

TIFF_ENDINGS = (".tif", ".tiff")
TYPES_BEYOND_ITK = ("float16", "float64", "int64", "uint64")
MM_PER_UNIT = {2: 25.4, 3: 10.0}  # by TIFF's code; ITK takes a pixel of any other unit as 1 mm
GREY_AND_ALPHA = b"\x04"  # PNG's colour type, which is byte 25


def read_beyond_itk(path: Path) -> sitk.Image | None:
    """None for any file that ITK reads right."""
    try:
        if ending(path) in TIFF_ENDINGS:
            return _read_tiff(path)
        if ending(path) == ".png":
            with path.open("rb") as file:
                if file.read(26)[25:] == GREY_AND_ALPHA:
                    return sitk.GetImageFromArray(np.asarray(PIL.Image.open(file))[..., 0])
    except (InputError, MemoryError):
        raise
    except Exception as error:  # neither library has one error for a damaged file
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    return None


def palette_indices(path: Path) -> np.ndarray:
    """The numbers of a picture's colours, as labelling tools store them; empty if it has none."""
    with suppress(PIL.UnidentifiedImageError), PIL.Image.open(path) as picture:
        if picture.mode == "P":
            return np.array(picture)
    return np.empty(0)


def _read_tiff(path: Path) -> sitk.Image | None:
    import tifffile  # few scans are TIFF

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        check_voxel_count(series.size, path)
        _check_stack(file, path)
        if series.dtype.name not in TYPES_BEYOND_ITK:
            return None
        voxels = series.asarray()
        image = sitk.GetImageFromArray(
            voxels.astype(np.float32) if voxels.dtype == np.float16 else voxels,
            isVector=series.axes.endswith("S"),
        )
        if mm_per_unit := MM_PER_UNIT.get(page.resolutionunit):
            in_plane_mm = [mm_per_unit / (count or mm_per_unit) for count in page.resolution]
            image.SetSpacing([*in_plane_mm, 1.0][: image.GetDimension()])
        return image


def _check_stack(file: Any, path: Path) -> None:
    """ITK takes all pages for slices, 1 mm apart, whatever ImageJ or OME have said of them."""
    if not (file.is_imagej or file.is_ome):
        return
    axes = file.series[0].axes
    if set(axes) & set("CT"):
        raise InputError(f"{path} is 4D, with channels or time points; save one of them by itself")
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[0]
        steps = [float(pixels.get(f"PhysicalSize{axis}", 1)) for axis in "XZ"]
    else:
        steps = [1 / file.pages.first.resolution[0], file.imagej_metadata.get("spacing", 1)]
    if len(axes.rstrip("S")) > 2 and not np.isclose(steps[0], steps[1], rtol=0.01):
        raise InputError(
            f"{path} has slices {steps[1] / steps[0]:.3g} pixels apart, which ITK and Slicer pass "
            "over; save it as NRRD or NIfTI"
        )
