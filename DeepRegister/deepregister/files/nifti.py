"""Guards for what ITK's NIfTI code lets pass in silence."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .itk import grid_from_sitk
from .paths import ending, with_data_files

ENDINGS = (".nii", ".nii.gz")
SHEAR_TOLERANCE = 1e-3  # cosine between two axes
SAME_PLACE_VOXELS = 0.5
MM_PER_UNIT = {1: 1e3, 3: 1e-3}  # by the header's code


def is_nifti(header: sitk.ImageFileReader) -> bool:
    """By the name too, as ITK copies these keys into other formats."""
    named = ending(Path(header.GetFileName())) in (*ENDINGS, ".hdr", ".img")
    return named and header.HasMetaDataKey("sform_code")


def check_placed(header: sitk.ImageFileReader, path: Path) -> None:
    """Most programs go by the sform. ITK may go by the qform or pixdim instead."""
    if int(header.GetMetaData("sform_code")) <= 0 or header.GetDimension() < 3:
        return
    sform = np.array([header.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    steps = sform[:, :3]
    lengths = np.linalg.norm(steps, axis=0)
    products = steps.T @ steps - np.diag(lengths**2)
    if np.any(np.abs(products) > SHEAR_TOLERANCE * np.outer(lengths, lengths)):
        raise InputError(
            f"{path} has a sheared grid (gantry tilt, or an affine in its sform), which programs "
            "place differently; give the DICOM folder, or resample it to a rectangular grid"
        )
    if not lengths.all():  # an empty sform says nothing
        return
    grid = grid_from_sitk(header, str(path))
    sform *= MM_PER_UNIT.get(int(header.GetMetaData("xyzt_units") or 0) & 7, 1)
    if np.allclose(lengths, 1):  # a placeholder, as in the ACDC hearts: pixdim has the sizes
        steps *= grid.spacing_mm[::-1] / np.linalg.norm(steps, axis=0)
    corners = grid.to_voxel(grid.corners_mm)
    stated_mm = (corners[:, ::-1] @ steps.T + sform[:, 3]) * (-1, -1, 1)
    if not np.abs(grid.to_voxel(stated_mm) - corners).max() <= SAME_PLACE_VOXELS:
        apart_mm = np.linalg.norm(stated_mm - grid.corners_mm, axis=1).max()
        raise InputError(
            f"{path} has an sform that contradicts its qform or pixdim by {apart_mm:.3g} mm, so "
            "programs place it differently; save it again from the one that shows it right"
        )


def check_complete(header: sitk.ImageFileReader, path: Path) -> None:
    """ITK fills the missing end of a file that was cut short."""
    voxel_count = math.prod(header.GetSize()) * header.GetNumberOfComponents()
    bits = int(header.GetMetaData("bitpix"))
    if header.GetMetaData("datatype") in ("128", "2304"):  # RGB and RGBA count all components
        bits = 8
    size = _offset(header) + voxel_count * bits // 8
    data = [file for file in with_data_files(path) if ending(file) == ".img"]
    if not all(_has_bytes(file, size) for file in ([path] if ending(path) in ENDINGS else data)):
        raise InputError(
            f"{path} is cut short or damaged: it has fewer voxels than its header says"
        )


def with_nans(image: sitk.Image, header: sitk.ImageFileReader, path: Path) -> sitk.Image:
    """ITK reads NaN as 0. That is harmless where 0 is the lowest value, but in a CT it is water."""
    stored = {"16": "f4", "64": "f8"}.get(header.GetMetaData("datatype"))
    voxels = sitk.GetArrayViewFromImage(image)
    is_plain = ending(path) in ENDINGS and image.GetNumberOfComponentsPerPixel() == 1
    if not (stored and is_plain and voxels.min() < 0 and not voxels.all()):
        return image
    content = path.read_bytes() if ending(path) == ".nii" else gzip.decompress(path.read_bytes())
    byte_order = "<" if content[0] else ">"  # the file starts with the header's length
    raw = np.frombuffer(content, byte_order + stored, voxels.size, _offset(header))
    restored = np.where(np.isfinite(raw).reshape(voxels.shape), voxels, np.nan)
    result = sitk.GetImageFromArray(restored, isVector=False)
    result.CopyInformation(image)
    return result


def _offset(header: sitk.ImageFileReader) -> int:
    return int(float(header.GetMetaData("vox_offset")))


def _has_bytes(path: Path, size: int) -> bool:
    if ending(path) != ".nii.gz":
        return path.stat().st_size >= size
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
        if int.from_bytes(file.read(), "little") == size % 2**32:  # gzip ends with the length
            return True
    try:
        with gzip.open(path) as unpacked:
            return unpacked.seek(size) == size
    except (OSError, EOFError, zlib.error):
        return False
