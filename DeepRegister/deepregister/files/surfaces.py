"""Surface models, as Slicer saves them. VTK reads and writes them, and is optional."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .atomic import atomic_file
from .landmarks import RAS_TO_LPS
from .paths import ending

FORMATS = {  # VTK's module, and the start of the names of its reader and writer
    ".vtp": ("vtkIOXML", "vtkXMLPolyData"),
    ".vtk": ("vtkIOLegacy", "vtkPolyData"),
    ".stl": ("vtkIOGeometry", "vtkSTL"),
    ".obj": ("vtkIOGeometry", "vtkOBJ"),
    ".ply": ("vtkIOPLY", "vtkPLY"),
}
HEADER_BYTES = 512


@dataclass(frozen=True, eq=False)
class Surface:
    """`mesh` is the file's `vtkPolyData`, and `points_mm` are its vertices in LPS."""

    mesh: Any
    points_mm: np.ndarray


def is_surface(path: Path) -> bool:
    """A `.vtk` file may as well hold an image."""
    return ending(path) in FORMATS and b"STRUCTURED_POINTS" not in _header(path)


def read_surface(path: Path) -> Surface:
    """Like Slicer, takes the points for LPS unless the file says RAS."""
    reader = _vtk(path, "Reader")
    reader.Update()
    mesh = reader.GetOutput()
    if reader.GetErrorCode() or not mesh.GetNumberOfCells():
        raise InputError(f"{path} cannot be read as a surface model")
    space = mesh.GetFieldData().GetAbstractArray("SPACE")
    is_ras = b"SPACE=RAS" in _header(path) or (space is not None and space.GetValue(0) == "RAS")
    points = np.array(memoryview(mesh.GetPoints().GetData()), float)
    return Surface(mesh, points * RAS_TO_LPS if is_ras else points)


def write_surface(surface: Surface, path: Path) -> None:
    """Write the mesh at `points_mm`, in LPS. Its normals no longer hold, and are left out."""
    mesh = surface.mesh.NewInstance()
    mesh.DeepCopy(surface.mesh)
    np.asarray(memoryview(mesh.GetPoints().GetData()))[:] = surface.points_mm
    mesh.GetFieldData().RemoveArray("SPACE")
    for values in (mesh.GetPointData(), mesh.GetCellData()):
        values.SetNormals(None)
    with atomic_file(path) as staged:
        writer = _vtk(staged, "Writer")
        writer.SetInputData(mesh)
        if ending(path) in (".vtk", ".stl"):  # their text forms round the points
            writer.SetFileTypeToBinary()
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(f"{path.name} could not be written: is the disk full?")


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _vtk(path: Path, role: str) -> Any:
    module, name = FORMATS[ending(path)]
    try:
        algorithm = getattr(import_module(f"vtkmodules.{module}"), name + role)()
    except ImportError:
        raise InputError(f"{path} is a surface model, which needs VTK: pip install vtk") from None
    algorithm.SetFileName(str(path))
    return algorithm
