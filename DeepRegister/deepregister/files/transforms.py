"""ITK, ANTs and Slicer transforms. Like ours, they map fixed points to moving points in LPS."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grid import Grid, as_shape
from ..geometry.transform import Affine, DisplacementField, InverseField, Step, Transform
from . import itk
from .atomic import atomic_file
from .images import read_sitk, write_sitk
from .paths import PathLike, ending, existing, read_text
from .slicer_transforms import ITK3_BSPLINE, THIN_PLATE, Entry, entries_in_hdf5, entries_in_text
from .thin_plates import ThinPlate, thin_plate_steps

ITK_ENDINGS = (".h5", ".hdf5", ".tfm", ".txt", ".mat")
FIELD_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
SAMPLES_PER_CELL = 8  # of a B-spline, at least
MAX_SAMPLES = 1 << 23
AS_FIELD = "in Slicer's Transforms module, convert it to a grid transform and save that"

TransformSource = PathLike | sitk.Transform | Transform


def read_transform(path: PathLike) -> Transform:
    """Read an ITK transform file, or a displacement field stored as a vector image."""
    path = existing(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the transform's file, such as transform.h5")
    with path.open("rb") as file:
        is_fsl_matrix = ending(path) == ".mat" and b"\0" not in file.read(64)
    if ending(path) in (".tfm", ".txt") or is_fsl_matrix:
        return _read_text_transform(path)
    if ending(path) in ITK_ENDINGS:
        return _read_binary_transform(path)
    image = read_sitk(path)
    if (
        image.GetNumberOfComponentsPerPixel() != image.GetDimension()
        or "float" not in image.GetPixelIDTypeAsString()
    ):
        raise InputError(
            f"{path} is neither a transform nor an ITK displacement field (one vector for "
            "each voxel)"
        )
    return Transform((_field_from_sitk(image, str(path)),), image.GetDimension())


def as_transform(source: TransformSource) -> Transform:
    if isinstance(source, Transform):
        return source
    return (
        transform_from_sitk(source)
        if isinstance(source, sitk.Transform)
        else read_transform(source)
    )


def write_transform(transform: Transform, path: PathLike, grid: Grid | None = None) -> None:
    """Write an ITK transform file or, under an image's ending, one displacement field on `grid`.

    Where `grid` is given, an inverted field is sampled on it: for the inverse of a registration,
    that is the moving image's grid.
    """
    path = Path(path)
    check_format(transform, path)
    if ending(path) in FIELD_ENDINGS:
        if grid is None:
            raise InputError(f"{path}: a displacement field needs the grid on which it is to lie")
        write_sitk(
            _field_to_sitk(transform.displacements(grid), transform.dimension, np.float32), path
        )
        return
    if grid is not None and any(
        isinstance(step, InverseField | ThinPlate) for step in transform.steps
    ):
        transform = transform.collapsed(grid.padded(2))
    fields = [step for step in transform.steps if isinstance(step, DisplacementField)]
    with atomic_file(path) as staged, itk.writing(staged) as name:
        # HDF5 crashes the process after it has met a full disk, so try the space first.
        Path(name).write_bytes(bytes(sum(2 * field.vectors_mm.nbytes for field in fields) + 2**16))
        sitk.WriteTransform(transform_to_sitk(transform), name)


def check_format(transform: Transform, path: Path) -> None:
    if ending(path) not in ITK_ENDINGS + FIELD_ENDINGS:
        raise InputError(
            f"{path}: a transform's name must end in one of "
            f"{', '.join(ITK_ENDINGS + FIELD_ENDINGS)}"
        )
    if not transform.is_linear and ending(path) in (".tfm", ".txt", ".mat"):
        raise InputError(f"{path}: {ending(path)} is for linear transforms; use .h5")


def check_dimensions(transform: Transform | None, *image_dimensions: int) -> None:
    if len(set(image_dimensions)) > 1:
        raise InputError("one image is from a 2D file, and the other is 3D")
    if transform is not None and transform.steps and transform.dimension != image_dimensions[0]:
        raise InputError(
            f"the transform is {transform.dimension}D, but the images are {image_dimensions[0]}D"
        )


def transform_to_sitk(transform: Transform) -> sitk.Transform:
    dimension = transform.dimension
    if transform.is_linear:
        return _step_to_sitk(Affine(transform.matrix), dimension)
    return sitk.CompositeTransform(
        [_step_to_sitk(step, dimension) for step in reversed(transform.steps)]
    )


def transform_from_sitk(transform: sitk.Transform, name: str = "the transform") -> Transform:
    return Transform(tuple(_steps(transform.Downcast(), name)), transform.GetDimension())


def _read_text_transform(path: Path) -> Transform:
    text = read_text(path)
    if "(TransformParameters" in text or "(Transform " in text:
        raise InputError(
            f"{path} is an elastix parameter file; give the field that transformix -def all writes"
        )
    if not (entries := entries_in_text(text, path)):
        raise InputError(
            f"{path} is not an ITK transform; a bare matrix does not say its axes or its direction"
        )
    if len(entries) > 1 and entries[0].kind not in ("CompositeTransform", ITK3_BSPLINE):
        raise InputError(f"{path} lists {len(entries)} transforms without saying how they combine")
    if any(entry.needs_slicer for entry in entries):
        return _as_slicer_reads(entries, path)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "plain.tfm"
        # SimpleITK has no Rigid3DTransform, whose parameters are those of an affine.
        plain.write_text(re.sub(r"\bRigid3DTransform", "AffineTransform", text) + "\n", "utf-8")
        with itk.reading(plain, "an ITK transform", path) as name:
            transform = sitk.ReadTransform(name)
    if sum(entry.parameters.size for entry in entries) < transform.GetNumberOfParameters():
        raise InputError(f"{path} is cut short: some of its parameters are missing")
    return transform_from_sitk(transform, str(path))


def _read_binary_transform(path: Path) -> Transform:
    try:
        with itk.reading(path, "an ITK transform") as name:
            transform = sitk.ReadTransform(name)
    except InputError:
        entries = []
        with suppress(OSError, LookupError, TypeError, ValueError):  # SimpleITK has said why
            entries = entries_in_hdf5(path)
        if not any(entry.needs_slicer for entry in entries):
            raise
        return _as_slicer_reads(entries, path)
    return transform_from_sitk(transform, str(path))


def _as_slicer_reads(entries: list[Entry], path: Path) -> Transform:
    """A composite lists its last step first. A lone ITK 3 B-spline is followed by its bulk."""
    name, first = str(path), entries[0]
    steps: list[Step] = []
    parts: list[tuple[Entry, list[Step]]]
    try:
        if first.kind == "CompositeTransform":
            parts = [(entry, []) for entry in entries[:0:-1]]
        elif len(entries) <= 1 + (first.kind == ITK3_BSPLINE):
            parts = [(first, [s for entry in entries[1:] for s in _steps(entry.to_sitk(), name)])]
        else:
            raise ValueError("it does not say how its transforms combine")
        for entry, bulk in parts:
            if entry.kind == THIN_PLATE and entry.dimension == 3:
                own = thin_plate_steps(entry.parameters.reshape(-1, 3), entry.fixed.reshape(-1, 3))
            else:
                own = _steps(entry.to_sitk(Transform(tuple(bulk)).matrix), name) + bulk
            part = Transform(tuple(own))
            steps += (part.inverse() if entry.inverted else part).steps
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split()[-30:])
        raise InputError(f"{path} cannot be read as a Slicer transform: {cause}") from None
    return Transform(tuple(steps), first.dimension)


def _steps(transform: sitk.Transform, name: str) -> list[Step]:
    if isinstance(transform, sitk.CompositeTransform):
        last_first = reversed(range(transform.GetNumberOfTransforms()))
        return [
            step
            for index in last_first
            for step in _steps(transform.GetNthTransform(index).Downcast(), name)
        ]
    if isinstance(transform, sitk.DisplacementFieldTransform):
        return [_field_from_sitk(transform.GetDisplacementField(), name)]
    if isinstance(transform, sitk.BSplineTransform):
        return [_sampled_bspline(transform, name)]
    if not transform.IsLinear():
        raise InputError(f"{name} holds a {transform.GetName()}, which cannot be used; {AS_FIELD}")
    dimension = transform.GetDimension()
    offset, *ends = (
        np.array(transform.TransformPoint(point.tolist()))
        for point in np.eye(dimension + 1, dimension, -1)
    )
    matrix = np.eye(4)
    matrix[:dimension, :dimension], matrix[:dimension, 3] = (ends - offset).T, offset
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(f"{name} has a matrix that is not finite or cannot be inverted")
    return [Affine(matrix)]


def _sampled_bspline(spline: sitk.BSplineTransform, name: str) -> DisplacementField:
    """A fine field over the spline's domain, inside a rim of zeros: ITK moves nothing beyond it."""
    from scipy.interpolate import BSpline  # slow to import

    images, order = spline.GetCoefficientImages(), spline.GetOrder()
    lattice, cells = itk.grid_from_sitk(images[0], name), spline.GetTransformDomainMeshSize()[::-1]
    most = int(np.clip((MAX_SAMPLES / np.prod(cells)) ** (1 / len(cells)), 2, 8 * SAMPLES_PER_CELL))
    basis = BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2, extrapolate=False)
    vectors_mm = np.zeros((3, *lattice.shape), np.float32)
    for component, image in zip(vectors_mm, images, strict=False):
        component[:] = sitk.GetArrayViewFromImage(image)
    to_lattice = np.eye(4)
    for axis, count in enumerate(cells, 3 - len(cells)):
        density = min(max(int(lattice.spacing_mm[axis] // 2), SAMPLES_PER_CELL), most)
        places = (order - 1) / 2 + np.arange(-1, count * density + 2) / density
        weights = np.nan_to_num(basis(places[:, None] - np.arange(lattice.shape[axis])))
        weights[[0, -1]] = 0
        blended = np.tensordot(vectors_mm, weights.astype(np.float32), (axis + 1, 1))
        vectors_mm = np.moveaxis(blended, -1, axis + 1)
        to_lattice[axis, [axis, 3]] = 1 / density, places[0]
    if not np.isfinite(vectors_mm).all():
        raise InputError(f"{name} has displacements that are not finite")
    grid = Grid(as_shape(vectors_mm.shape[1:]), lattice.voxel_to_world @ to_lattice)
    return DisplacementField(np.ascontiguousarray(vectors_mm), grid)


def _field_from_sitk(image: sitk.Image, name: str) -> DisplacementField:
    grid, dimension = itk.grid_from_sitk(image, name), image.GetDimension()
    vectors_mm = np.zeros((3, *grid.shape), np.float32)
    stored = sitk.GetArrayViewFromImage(image).reshape(*grid.shape, dimension)
    vectors_mm[:dimension] = np.moveaxis(stored, -1, 0)
    if not np.isfinite(vectors_mm).all():
        raise InputError(f"{name} has displacements that are not finite")
    return DisplacementField(vectors_mm, grid)


def _field_to_sitk(field: DisplacementField, dimension: int, pixel_type: type) -> sitk.Image:
    vectors_mm: np.ndarray = np.moveaxis(field.vectors_mm[:dimension], 0, -1).astype(
        pixel_type, order="C"
    )
    return itk.to_sitk(vectors_mm, field.grid, dimension)


def _step_to_sitk(step: Step, dimension: int) -> sitk.Transform:
    if isinstance(step, Affine):
        linear, offset = step.matrix[:dimension, :dimension], step.matrix[:dimension, 3]
        return sitk.AffineTransform(linear.ravel().tolist(), offset.tolist())
    if isinstance(step, InverseField):
        step = Transform((step,)).displacements(_reached_by(step.field))
    if isinstance(step, ThinPlate):
        step = Transform((step,)).displacements(step.surroundings())
    assert isinstance(step, DisplacementField)
    return sitk.DisplacementFieldTransform(_field_to_sitk(step, dimension, np.float64))


def _reached_by(field: DisplacementField) -> Grid:
    """A grid over all that the field reaches; finer, as an inverse is not piecewise linear."""
    reach = np.ceil(field.vectors_voxels.abs().amax(dim=(1, 2, 3)).numpy()).astype(int)
    grid = field.grid.padded(reach)
    factor = np.clip((MAX_SAMPLES / grid.voxel_count) ** (1 / 3), 1, 2)
    return grid.resized([size if size == 1 else round(size * factor) for size in grid.shape])
