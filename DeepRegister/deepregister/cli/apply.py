"""`deepregister apply`. An image is pulled through the transform; points go the opposite way."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..files import images, labels, landmarks, surfaces
from ..files.atomic import check_output
from ..files.paths import ending, existing
from ..files.transforms import check_dimensions
from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.transform import Transform
from ..warping import background, looks_like_labels, warp_image, warp_labels
from . import DONE
from .inputs import input_files, read_chain
from .terminal import libraries_muted, say

ROUND_TRIP_MM = 0.5
DIRECTION_HINT = "are the transform, --reference and --inverse the right way round?"


def run(options: Namespace) -> int:
    check_output(options.output, overwrite=options.overwrite, inputs=input_files(options).values())
    with libraries_muted():
        transform = read_chain(options)
        to_input = transform.inverse() if options.inverse else transform
        if ending(existing(options.input)) in landmarks.ENDINGS:
            done = _carry_landmarks(options, to_input)
        elif options.input.is_file() and surfaces.is_surface(options.input):
            done = _carry_surface(options, to_input)
        elif options.reference is None:
            raise InputError(
                "an image needs --reference: the fixed scan, or with --inverse the moving one"
            )
        elif segmentation := labels.read_segmentation(options.input):
            done = _carry_segmentation(options, to_input, segmentation)
        else:
            done = _carry_image(options, to_input)
    say("Written", f"{options.output} ({done})")
    return DONE


def _carry_landmarks(options: Namespace, to_input: Transform) -> str:
    grid = options.placed_on and images.read_grid(options.placed_on)[0]
    given = landmarks.read_landmarks(options.input, grid, options.coordinates)
    if grid:
        landmarks.check_inside(given, grid, str(options.input), str(options.placed_on))
    if given.dimension < to_input.dimension:
        raise InputError(f"{options.input} has no z column, but the transform is 3D")
    carried_mm = _carried(given.points_mm[given.placed], options, to_input)
    points_mm = given.points_mm.copy()
    points_mm[given.placed] = carried_mm
    landmarks.write_landmarks(replace(given, points_mm=points_mm), options.output)
    return f"{len(carried_mm)} landmarks, in LPS millimetres"


def _carry_surface(options: Namespace, to_input: Transform) -> str:
    if ending(options.output) not in surfaces.FORMATS:
        known = ", ".join(surfaces.FORMATS)
        raise InputError(f"{options.output}: a model's name must end in one of {known}")
    given = surfaces.read_surface(options.input)
    carried_mm = _carried(given.points_mm, options, to_input)
    surfaces.write_surface(replace(given, points_mm=carried_mm), options.output)
    return f"{len(carried_mm):,} vertices, in LPS millimetres"


def _carried(placed_mm: np.ndarray, options: Namespace, to_input: Transform) -> np.ndarray:
    carried_mm = to_input.inverse().map_points(placed_mm)
    if np.any(np.linalg.norm(to_input.map_points(carried_mm) - placed_mm, axis=1) > ROUND_TRIP_MM):
        raise InputError(
            f"{options.transform} folds at these points, so they have no single place to go"
        )
    if options.reference:
        reference, dimension = images.read_grid(options.reference)
        check_dimensions(to_input, dimension)
        if not reference.padded(1).contains(carried_mm).any():
            raise InputError(
                f"no point of {options.input} lands in the reference; are they RAS "
                f"(--coordinates ras), and {DIRECTION_HINT}"
            )
    return carried_mm


def _carry_segmentation(options: Namespace, to_input: Transform, given: labels.LabelMap) -> str:
    if options.interpolation == "linear" or options.fill:
        raise InputError(
            f"{options.input} is a segmentation, which takes neither linear interpolation "
            "nor --fill"
        )
    labels.check_format(given, options.output)
    grid = _output_grid(options, to_input, given.layers[0])
    labels.write_labels(warp_labels(given, to_input, grid), options.output)
    lost = "" if ending(options.output) == ".nrrd" else "; only .seg.nrrd would keep their names"
    return f"{len(given.segments)} segments{lost}"


def _carry_image(options: Namespace, to_input: Transform) -> str:
    image = images.read_image(options.input, options.frame, "--frame")
    grid = _output_grid(options, to_input, image)
    nearest = options.interpolation == "nearest" or (
        options.interpolation == "auto" and looks_like_labels(image)
    )
    fill = (
        background(image) if options.fill is None else _storable(options.fill, image.voxels.dtype)
    )
    channels = images.read_colors(options.input) or [image]
    images.write_channels(
        [warp_image(channel, to_input, grid, nearest, fill) for channel in channels], options.output
    )
    return f"{'nearest neighbour' if nearest else 'linear interpolation'}; outside is {fill:g}"


def _output_grid(options: Namespace, to_input: Transform, image: Image) -> Grid:
    grid, dimension = images.read_grid(options.reference)
    check_dimensions(to_input, dimension, image.dimension)
    images.check_format(options.output, grid, dimension, image.voxels.dtype)
    if not (_reaches(to_input, grid, image.grid) or _reaches(to_input.inverse(), image.grid, grid)):
        raise InputError(f"nothing of {options.input} lands in the reference; {DIRECTION_HINT}")
    return grid


def _reaches(transform: Transform, start: Grid, target: Grid) -> bool:
    probes_mm = start.resized(np.minimum(start.shape, 24)).points_mm()
    return bool(target.contains(transform.map_points(probes_mm)).any())


def _storable(fill: float, pixel_type: np.dtype) -> float:
    if pixel_type.kind != "f" and not (
        fill.is_integer() and np.iinfo(pixel_type).min <= fill <= np.iinfo(pixel_type).max
    ):
        raise InputError(f"--fill {fill:g} does not fit the input's {pixel_type.name} voxels")
    return fill
