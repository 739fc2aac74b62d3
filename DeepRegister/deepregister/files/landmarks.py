"""Landmark files: Slicer markups, elastix point files and plain tables. Points leave as LPS."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.grid import Grid
from . import COORDINATES, tables
from .atomic import write_text
from .paths import PathLike, ending, read_json

MAX_LANDMARKS = 1_000_000
ENDINGS = (".csv", ".tsv", ".txt", ".pts", ".fcsv", ".json")
RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
AXIS_COLUMNS = {"xyz": None, "lps": "lps", "ras": "ras", "ijk": "voxel", "xy": None, "ij": "voxel"}
NAME_COLUMNS = ("label", "name", "landmark", "point", "id")
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points of shape (N, 3) in LPS millimetres; NaN where one has not been placed."""

    points_mm: np.ndarray
    names: tuple[str, ...] = ()  # none, or one for each point
    dimension: int = 3  # 2 if the file had no z, which is then 0

    @property
    def placed(self) -> np.ndarray:
        return np.isfinite(self.points_mm).all(axis=1)


LandmarkSource = PathLike | Landmarks | np.ndarray


@dataclass(frozen=True)
class _Stored:
    """Points as the file has them. `system` is None where the file does not say."""

    values: list[list[float]]
    names: list[str]
    system: str | None


def read_landmarks(
    path: PathLike, grid: Grid | None = None, coordinates: str | None = None
) -> Landmarks:
    """`coordinates`, one of `COORDINATES`, is for files that do not say; voxels need the `grid`."""
    path = Path(path)
    stored = {".json": _read_markups, ".fcsv": _read_fcsv}.get(ending(path), _read_table)(path)
    return _in_lps(stored, grid, coordinates, str(path))


def as_landmarks(source: LandmarkSource, grid: Grid, coordinates: str | None = None) -> Landmarks:
    """From a file, or from an array of points, of shape (N, 3) or for a 2D image (N, 2)."""
    if isinstance(source, Landmarks):
        return source
    if isinstance(source, str | os.PathLike):
        return read_landmarks(source, grid, coordinates)
    points = np.asarray(source, float)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"landmarks must have the shape (N, 3), not {points.shape}")
    return _in_lps(_Stored(points.tolist(), [], None), grid, coordinates, "the landmark array")


def check_inside(
    landmarks: Landmarks, grid: Grid, name: str, image_name: str, from_file: bool = True
) -> None:
    """Refuse points more than a voxel outside their image, and name the likely mix-up."""
    points = landmarks.points_mm[landmarks.placed]
    near = grid.padded(1)
    outside = ~near.contains(points)
    if not outside.any():
        return
    hint, option = "do they belong to another image?", ""
    if near.contains(points * RAS_TO_LPS).all():
        hint, option = "they would fit with x and y negated: are they RAS?", "ras"
    elif near.contains(grid.to_world(points[:, ::-1])).all():
        hint, option = "they would fit as voxel indices", "voxel0 or voxel1"
    if option and from_file:
        hint += f" (--coordinates {option})"
    number = np.flatnonzero(landmarks.placed)[outside.argmax()] + 1
    raise InputError(
        f"{name}: {outside.sum()} of {len(points)} points lie outside {image_name}, "
        f"first number {number}; {hint}"
    )


def write_landmarks(landmarks: Landmarks, path: PathLike) -> None:
    """Write LPS points as a table, `.fcsv` or `.mrk.json`. Unplaced points keep their rows."""
    writers = {".csv": _write_table, ".fcsv": _write_fcsv, ".json": _write_markups}
    if ending(Path(path)) not in writers:
        raise InputError(f"{path}: a landmark file's name must end in .csv, .fcsv or .mrk.json")
    writers[ending(Path(path))](landmarks, path)


def _numbered(landmarks: Landmarks) -> list[tuple[str, list[float], bool]]:
    """Each point's name, or else its number; its position; and whether it is placed."""
    names = landmarks.names or [str(number + 1) for number in range(len(landmarks.points_mm))]
    positions = np.nan_to_num(landmarks.points_mm).round(6).tolist()
    return list(zip(names, positions, landmarks.placed.tolist(), strict=True))


def _write_table(landmarks: Landmarks, path: PathLike) -> None:
    # Without a name, an unplaced point would be an empty row, which readers pass over.
    first = 0 if landmarks.names or not landmarks.placed.all() else 1
    columns = slice(first, 1 + landmarks.dimension)
    rows = [[name, *(xyz if placed else [""] * 3)] for name, xyz, placed in _numbered(landmarks)]
    tables.write_table(path, ["name", "x", "y", "z"][columns], [row[columns] for row in rows])


def _write_fcsv(landmarks: Landmarks, path: PathLike) -> None:
    comments = [["# CoordinateSystem = LPS"], f"# columns = {FCSV_COLUMNS}".split(",")]
    rows = [
        [number, *xyz, 0, 0, 0, 1, 1, 1, 0, name, "", "", 2 if placed else 0, 0]
        for number, (name, xyz, placed) in enumerate(_numbered(landmarks), 1)
    ]
    tables.write_table(path, ["# Markups fiducial file version = 5.0"], [*comments, *rows])


def _write_markups(landmarks: Landmarks, path: PathLike) -> None:
    points = [
        {"label": name, "position": xyz, "positionStatus": "defined" if placed else "undefined"}
        for name, xyz, placed in _numbered(landmarks)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
    write_text(path, json.dumps({"@schema": MARKUPS_SCHEMA, "markups": [markup]}, indent=2))


def _in_lps(stored: _Stored, grid: Grid | None, coordinates: str | None, name: str) -> Landmarks:
    if coordinates not in (None, *COORDINATES):
        raise InputError(f"coordinates is {coordinates!r}; choose from {', '.join(COORDINATES)}")
    if not 0 < len(stored.values) <= MAX_LANDMARKS:
        raise InputError(f"{name} has {len(stored.values):,} points; give 1 to {MAX_LANDMARKS:,}")
    system = stored.system or coordinates or "lps"
    if system == "voxel":
        if coordinates not in ("voxel0", "voxel1"):
            raise InputError(f"{name} holds voxel indices; give --coordinates voxel0 or voxel1")
        system = coordinates
    points = np.array(stored.values, float) - (system == "voxel1")
    if (dimension := points.shape[1]) == 2:
        if grid is not None and not grid.is_flat:
            raise InputError(f"{name} has two coordinates for each point, but the image is 3D")
        points = np.pad(points, ((0, 0), (0, 1)))
    if system.startswith("voxel"):
        if grid is None:
            raise InputError(f"{name} holds voxel indices, which need their image")
        points = grid.to_world(points[:, ::-1])
    elif system == "ras":
        points = points * RAS_TO_LPS
    return Landmarks(points, tuple(stored.names) if any(stored.names) else (), dimension)


def _read_markups(path: Path) -> _Stored:
    content = read_json(path)
    try:
        markups = content["markups"]
        if len(markups) != 1:
            raise InputError(f"{path} holds {len(markups)} point lists; save one to each file")
        points = markups[0].get("controlPoints", [])
        units = markups[0].get("coordinateUnits", "mm")
        mm_per_unit = {"mm": 1.0, "um": 1e-3}[units if isinstance(units, str) else units[0]]
        return _Stored(
            [(_position(point) * mm_per_unit).tolist() for point in points],
            [str(point.get("label") or "") for point in points],
            {"LPS": "lps", "RAS": "ras"}[markups[0].get("coordinateSystem", "LPS").upper()],
        )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a valid Slicer markups file: {cause}") from None


def _position(point: dict[str, Any]) -> np.ndarray:
    placed = {"defined": True, "undefined": False, "preview": False, "missing": False}
    if not placed[point.get("positionStatus", "defined").lower()] or not point.get("position"):
        return np.full(3, np.nan)
    return np.asarray_chkfinite(point["position"], float).reshape(3)


def _read_fcsv(path: Path) -> _Stored:
    lines = tables.read_lines(path)
    comments = [
        ",".join(line.cells).strip("#, ") for line in lines if line.cells[0].startswith("#")
    ]
    header = {
        key.strip().lower(): value.strip()
        for key, _, value in (text.partition("=") for text in comments)
    }
    declared = header.get("coordinatesystem", "RAS").upper()  # before Slicer 4.11, always RAS
    if not (system := {"0": "ras", "RAS": "ras", "1": "lps", "LPS": "lps"}.get(declared)):
        raise InputError(f"{path} has the coordinate system {declared}; save it as LPS or RAS")
    columns = [name.strip() for name in header.get("columns", FCSV_COLUMNS).lower().split(",")]
    if not {"x", "y", "z"} <= set(columns):
        raise InputError(f"{path} names no columns x, y and z")
    body = [line for line in lines if not line.cells[0].startswith("#")]
    rows = tables.as_rows(path, body, [*columns, "status", "auto_created"])  # unnamed in Slicer 5
    return _from_rows(rows, "xyz", system, [row.cells["status"] in ("", "2") for row in rows])


def _read_table(path: Path) -> _Stored:
    lines = tables.read_lines(path)
    words = " ".join(lines[0].cells if lines else ()).lower().split()
    if words[:2] in (["#", "markups"], ["#", "fiducial"]):  # a spreadsheet has renamed it
        return _read_fcsv(path)
    if words in (["point"], ["index"]):
        return _read_elastix(path, lines)
    if words[:1] == ["point"] and "outputpoint" in words:
        return _read_transformix(path, lines)
    for axes, system in AXIS_COLUMNS.items():
        if (rows := tables.rows_under_header(path, lines, axes)) is not None:
            rows = [row for row in rows if not _is_annotation(row, axes)]
            return _from_rows(rows, axes, system, [row.cells.get("defined") != "0" for row in rows])
    return _read_bare(path, lines, None)


def _is_annotation(row: tables.Row, axes: str) -> bool:
    """A spreadsheet's row of units, or of sums."""
    units = all(row.cells[axis].strip("[]()") in ("mm", "-") for axis in axes)
    return units or _name(row).lower().rstrip(":") in ("total", "sum", "mean", "average")


def _name(row: tables.Row) -> str:
    return next((row.cells[key] for key in NAME_COLUMNS if key in row.cells), "")


def _read_elastix(path: Path, lines: list[tables.Line]) -> _Stored:
    stored = _read_bare(
        path, lines[2:], "lps" if lines[0].cells[0].lower() == "point" else "voxel0"
    )
    if lines[1].cells[0] != str(len(stored.values)):
        raise InputError(
            f"{path} announces {lines[1].cells[0]} points, but has {len(stored.values)}"
        )
    return stored


def _read_transformix(path: Path, lines: list[tables.Line]) -> _Stored:
    """Where `transformix -def` has sent the points."""
    outputs = []
    for line in lines:
        found = re.search(r"OutputPoint = \[(.*?)\]", " ".join(line.cells))
        outputs.append(tables.Line(line.number, found[1].split() if found else []))
        if len(outputs[-1].cells) < 2:
            raise InputError(f"{path}, line {line.number}: it has no OutputPoint")
    return _read_bare(path, outputs, "lps")


def _read_bare(path: Path, lines: list[tables.Line], system: str | None) -> _Stored:
    """Without a header, only two or three numbers, after a name or not, leave no doubt."""
    lines = [line for line in lines if not line.cells[0].startswith("#")]
    counts = [sum(map(tables.is_number, line.cells)) for line in lines]
    start = next((index for index, count in enumerate(counts) if count > 1), len(lines))
    titled_columns = start > 0 and len([cell for cell in lines[start - 1].cells if cell]) > 1
    if start == len(lines) or counts[start] > 3 or titled_columns:
        raise InputError(
            f"{path} is not a landmark table: it needs a header line that names x, y and z"
        )
    axes = "xyz"[: counts[start]]
    columns = [*["name"] * (not tables.is_number(lines[start].cells[0])), *axes]
    rows = tables.as_rows(path, lines[start:], columns)
    return _from_rows(rows, axes, system, [True] * len(rows))


def _from_rows(
    rows: list[tables.Row], axes: str, system: str | None, defined: list[bool]
) -> _Stored:
    placed = [
        is_defined and not all(map(row.is_empty, axes))
        for row, is_defined in zip(rows, defined, strict=True)
    ]
    numbers = iter(
        tables.read_numbers([row for row, has in zip(rows, placed, strict=True) if has], axes)
    )
    return _Stored(
        [next(numbers) if has else [np.nan] * len(axes) for has in placed],
        [_name(row) for row in rows],
        system,
    )
