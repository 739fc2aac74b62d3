"""Carries the reference's contours onto the other frames, and joins them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..files.labels import LabelMap, Segment
from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform

MAX_SOLVED_VOXELS = 1_000_000  # beyond that, the inverse is solved at every second voxel
PROBES_ACROSS = 32


def carried(labels: LabelMap, to_frame: Transform, grid: Grid) -> LabelMap:
    """The labels on a frame's `grid`. `to_frame` maps reference points to the frame's."""
    return replace(labels, layers=tuple(_carried(item, to_frame, grid) for item in labels.layers))


def union(frames: Iterable[LabelMap]) -> LabelMap:
    """Everywhere that each segment has been. The maps share a grid and their segments."""
    swept: dict[Segment, np.ndarray] = {}
    for labels in frames:
        places = [np.flatnonzero(layer.voxels) for layer in labels.layers]
        values = [layer.voxels.take(at) for layer, at in zip(labels.layers, places, strict=True)]
        for segment in labels.segments:
            inside = places[segment.layer][values[segment.layer] == segment.value]
            swept[segment] = _joined(swept.get(segment, inside[:0]), inside)

    # Neighbours sweep through each other's places, so they may need a layer each.
    first = labels.layers[0]
    pixel_type = np.result_type(*(layer.voxels for layer in labels.layers))
    layers: list[np.ndarray] = []
    segments: list[Segment] = []
    for segment, inside in swept.items():
        taken = {item.layer for item in segments if item.value == segment.value}
        free = (
            n for n, layer in enumerate(layers) if n not in taken and not layer.take(inside).any()
        )
        if (number := next(free, len(layers))) == len(layers):
            layers.append(np.zeros(first.grid.shape, pixel_type))
        layers[number].put(inside, segment.value)
        segments.append(replace(segment, layer=number, name=segment.name or str(segment.value)))
    return LabelMap(
        tuple(replace(first, voxels=layer) for layer in layers), tuple(segments), labels.header
    )


def _joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The union of two sorted lists. A stable sort merges them in one pass."""
    both = np.sort(np.concatenate([a, b]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


def _carried(layer: Image, to_frame: Transform, grid: Grid) -> Image:
    """Inverting a field is slow, so only the box in which the labels land is looked at."""
    voxels = np.zeros(grid.shape, layer.voxels.dtype)
    for box in ndimage.find_objects((layer.voxels != 0).view(np.uint8)):
        start, stop = np.transpose([(side.start, side.stop) for side in box])
        around = layer.grid.region(start, stop - start).padded(1)
        probes = around.resized(np.minimum(around.shape, PROBES_ACROSS))
        landed = grid.to_voxel(to_frame.map_points(probes.padded(1).points_mm())).reshape(-1, 3)
        start = np.clip(np.floor(landed.min(axis=0)) - 1, 0, grid.shape).astype(int)
        stop = np.clip(np.ceil(landed.max(axis=0)) + 2, 0, grid.shape).astype(int)
        part, back = grid.region(start, stop - start), to_frame.inverse()
        if part.voxel_count > MAX_SOLVED_VOXELS:
            back = back.collapsed(part.coarsened(2 * part.finest_spacing_mm).padded(1))
        if part.voxel_count:
            voxels[tuple(map(slice, start, stop))] = resample(layer, back, part, "nearest").voxels
    return Image(voxels, grid, layer.dimension)
