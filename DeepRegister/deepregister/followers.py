"""Further files of the moving scan, which follow it: volumes, segmentations, markups, models."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from .errors import InputError
from .evaluation.truth import check_placed
from .files import images, labels, landmarks, surfaces
from .files.atomic import write_text
from .files.paths import PathLike, ending, existing, read_json
from .geometry.grid import Grid
from .geometry.image import Image
from .geometry.transform import Transform
from .warping import looks_like_labels, warp_image, warp_labels

PREFIX = "moved_"
POINT_MARKUPS = ("Fiducial", "Line", "Angle", "Curve", "ClosedCurve")


@dataclass(frozen=True)
class Follower:
    """A file that has been read and checked. `write` takes the transform and the output's path."""

    source: Path
    name: str
    write: Callable[[Transform, Path], None]


def read_followers(
    sources: Iterable[PathLike | Follower],
    fixed: Image,
    moving: Image,
    coordinates: str | None = None,
) -> list[Follower]:
    followers: dict[str, Follower] = {}
    for item in sources:
        if not isinstance(item, Follower):
            item = _read(existing(item), fixed, moving, coordinates)
        if (first := followers.setdefault(item.name.casefold(), item)) is not item:
            raise InputError(f"{first.source} and {item.source} would share a name; rename one")
    return list(followers.values())


def _read(path: Path, fixed: Image, moving: Image, coordinates: str | None) -> Follower:
    name, grid = PREFIX + path.absolute().name, fixed.grid
    suffix = ending(path) if path.is_file() else ""
    stem = name[: len(name) - len(suffix)]
    if suffix in landmarks.ENDINGS:
        points = landmarks.read_landmarks(path, moving.grid, coordinates)
        _check_near(points.points_mm[points.placed], moving, path)
        if suffix == ".json":
            return Follower(path, name, partial(_write_markups, points, _markups(path)))
        name = name if suffix == ".fcsv" else stem + ".csv"
        return Follower(path, name, partial(_write_points, points))
    if suffix and surfaces.is_surface(path):
        surface = surfaces.read_surface(path)
        _check_near(surface.points_mm, moving, path)
        return Follower(path, name, partial(_write_surface, surface))
    if segmentation := labels.read_segmentation(path):
        check_placed(segmentation, moving.grid, str(path))
        return Follower(path, stem + ".nrrd", partial(_write_labels, segmentation, grid))
    image = images.read_image(path)
    if image.dimension != moving.dimension:
        raise InputError(f"{path} is {image.dimension}D, but the moving scan {moving.dimension}D")
    if not image.grid.contains(moving.grid.center_mm):
        probes = image.grid.resized(np.minimum(image.grid.shape, 24))
        _check_near(probes.points_mm(), moving, path)
    if suffix not in images.VOLUME_ENDINGS or images.rectangular(grid) is not grid:
        name = (stem if suffix[1:].replace(".", "").isalpha() else name) + ".nrrd"
    return Follower(path, name, partial(_write_image, images.read_colors(path) or [image], grid))


def _check_near(points_mm: np.ndarray, moving: Image, path: Path) -> None:
    if not moving.grid.padded(1).contains(points_mm).any():
        raise InputError(f"{path} lies outside the moving scan, so it cannot follow it")


def _markups(path: Path) -> dict:
    content = read_json(path)
    if (kind := content["markups"][0].get("type", "Fiducial")) not in POINT_MARKUPS:
        raise InputError(f"{path} is a {kind} markup; only points, lines and curves can follow")
    return content


def _carried(points: landmarks.Landmarks, transform: Transform) -> landmarks.Landmarks:
    points_mm = points.points_mm.copy()
    points_mm[points.placed] = transform.inverse().map_points(points_mm[points.placed])
    return replace(points, points_mm=points_mm)


def _write_points(points: landmarks.Landmarks, transform: Transform, path: Path) -> None:
    landmarks.write_landmarks(_carried(points, transform), path)


def _write_markups(
    points: landmarks.Landmarks, content: dict, transform: Transform, path: Path
) -> None:
    """The file as it was, so that a curve stays a curve, in its colour."""
    (markup,) = content["markups"]
    positions = np.nan_to_num(_carried(points, transform).points_mm).round(6).tolist()
    controls = [
        {key: value for key, value in point.items() if key != "orientation"}
        | {"position": position}
        if placed
        else point
        for point, position, placed in zip(
            markup["controlPoints"], positions, points.placed, strict=True
        )
    ]
    moved = markup | {"coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": controls}
    moved["measurements"] = [
        {key: value for key, value in measurement.items() if key != "value"}
        for measurement in markup.get("measurements", [])
    ]
    write_text(path, json.dumps(content | {"markups": [moved]}, indent=2))


def _write_surface(surface: surfaces.Surface, transform: Transform, path: Path) -> None:
    points_mm = transform.inverse().map_points(surface.points_mm)
    surfaces.write_surface(replace(surface, points_mm=points_mm), path)


def _write_labels(given: labels.LabelMap, grid: Grid, transform: Transform, path: Path) -> None:
    labels.write_labels(warp_labels(given, transform, grid), path)


def _write_image(channels: list[Image], grid: Grid, transform: Transform, path: Path) -> None:
    nearest = all(map(looks_like_labels, channels))
    images.write_channels([warp_image(item, transform, grid, nearest) for item in channels], path)
