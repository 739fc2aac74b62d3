"""Where a deformation is measured: points in the fixed scan's regions and on their borders."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..evaluation.labels import coded
from ..evaluation.regions import WHOLE_IMAGE
from ..evaluation.truth import name_key
from ..files.labels import LabelMap, Segment
from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform
from ..preparation import normalized

REGION_POINTS, BORDER_POINTS, IMAGE_POINTS = 4000, 2000, 60_000
LEAST_VOXELS = 8  # of a region, and faces of a border
NORMAL_SIGMA_VOXELS = 1.5
MARGIN_VOXELS = 7  # as far as that blur reaches
BOX_SD = 3**0.5  # an evenly filled box ends this many standard deviations from its centre
OUTSIDE = "outside"


@dataclass(frozen=True, eq=False)
class Region:
    mask: Image  # a box of the fixed grid
    points_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class Border:
    points_mm: np.ndarray
    normals: np.ndarray  # out of the region that is named first


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`grid` is the fixed scan's in the engine's axis order, so the file's own order is moot."""

    grid: Grid
    regions: dict[str, Region]
    borders: dict[str, Border]
    labelled: bool

    @classmethod
    def of_labels(cls, fixed: Image, labels: LabelMap, wanted: Collection[str]) -> "Anatomy":
        """The `wanted` regions, as `region_names` calls them. Other labels count as outside."""
        grid, regions, borders = fixed.reoriented().grid, {}, {}
        for names, codes in _layers(grid, labels, wanted):
            for code, tight in enumerate(ndimage.find_objects(codes), 1):
                if tight is None:
                    continue
                box = [
                    slice(max(n.start - MARGIN_VOXELS, 0), n.stop + MARGIN_VOXELS) for n in tight
                ]
                near = codes[tuple(box)]
                mask = Image(near == code, grid.region([n.start for n in box], near.shape))
                regions[names[code]] = Region(mask, _points_in(mask, REGION_POINTS))
                for other, border in _borders(mask, near, code).items():
                    borders[f"{names[code]} | {names[other]}"] = border
        if missing := [name for name in wanted if name not in regions]:
            raise InputError(
                f"the fixed scan has no {missing[0]}; the classifier needs segments named "
                f"{', '.join(wanted)}, or else a label map like those of its training"
            )
        return cls(grid, {name: regions[name] for name in wanted}, borders, labelled=True)

    @classmethod
    def of_image(cls, fixed: Image) -> "Anatomy":
        """One region: the box that the scan's brightness fills, without the air around it."""
        volume = normalized(fixed, name="the fixed image")
        brightness, spans = volume.values[0].numpy(), []
        for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
            profile, places = brightness.sum(others), np.arange(brightness.shape[axis])
            distances = np.abs(places - np.average(places, weights=profile))
            reach = BOX_SD * np.sqrt(np.average(distances**2, weights=profile))
            spans.append(places[distances <= reach + 1])
        box = volume.grid.region([span[0] for span in spans], [len(span) for span in spans])
        mask = Image(np.ones(box.shape, bool), box)
        region = Region(mask, _points_in(mask, IMAGE_POINTS))
        return cls(volume.grid, {WHOLE_IMAGE: region}, {}, labelled=False)

    @property
    def points_mm(self) -> list[np.ndarray]:
        return [region.points_mm for region in self.regions.values()]


def region_names(fixed: Image, labels: LabelMap) -> set[str]:
    """Of the segments that are large enough to measure, within the fixed scan."""
    everything = [_name(segment) for segment in labels.segments]
    return {
        names[code]
        for names, codes in _layers(fixed.grid, labels, everything)
        for code, count in enumerate(np.bincount(codes[codes > 0]))
        if count >= LEAST_VOXELS
    }


def _name(segment: Segment) -> str:
    """A named segment's value is only the order of drawing. Slicer calls label 3 Segment_3."""
    name = name_key(segment.name) or str(segment.value)
    numbered = re.fullmatch(r"(?:segment|label)?[ _]?(\d+)", name)
    return f"label {int(numbered[1])}" if numbered else name


def _layers(
    grid: Grid, labels: LabelMap, wanted: Collection[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Each layer on `grid`, its wanted segments numbered from 1 in the order of their names."""
    uses = Counter(_name(segment) for segment in labels.segments)
    if repeated := [name for name in wanted if uses[name] > 1]:
        raise InputError(f"several segments count as {repeated[0]!r}; give them distinct names")
    segment_of = {_name(segment): segment for segment in labels.segments}
    for number, layer in enumerate(labels.layers):
        names = sorted(name for name in wanted if uses[name] and segment_of[name].layer == number)
        if names:
            codes = coded(layer, [segment_of[name] for name in names])
            yield [OUTSIDE, *names], resample(codes, Transform(), grid, "nearest").voxels


def _points_in(mask: Image, most: int) -> np.ndarray:
    places = np.flatnonzero(mask.voxels)
    if len(places) > most:  # one from each stretch, since a regular stride could follow the rows
        shares = (np.arange(most) + np.random.default_rng(0).random(most)) / most
        places = places[(shares * len(places)).astype(int)]
    return mask.grid.to_world(np.transpose(np.unravel_index(places, mask.grid.shape)))


def _borders(mask: Image, codes: np.ndarray, code: int) -> dict[int, Border]:
    """With each neighbour of a lower code. The points are spread evenly by area."""
    grid, faces, areas, neighbours = mask.grid, [], [], []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        crossed = np.diff(mask.voxels, axis=axis)
        before = np.transpose(np.unravel_index(np.flatnonzero(crossed), crossed.shape))
        faces.append(before + step / 2)
        areas.append(np.full(len(before), 1 / grid.spacing_mm[axis]))
        neighbours.append(np.minimum(codes[*before.T], codes[*(before + step).T]))
    face, area, neighbour = map(np.concatenate, (faces, areas, neighbours))
    sigmas = NORMAL_SIGMA_VOXELS * grid.finest_spacing_mm / grid.spacing_mm
    soft = ndimage.gaussian_filter(mask.voxels.astype(np.float32), sigmas, mode="nearest")
    borders = {}
    for other in np.flatnonzero(np.bincount(neighbour)[:code] >= LEAST_VOXELS):
        summed = area[neighbour == other].cumsum()
        shares = (np.arange(BORDER_POINTS) + 0.5) / BORDER_POINTS
        places = face[neighbour == other][summed.searchsorted(shares * summed[-1])]
        around = np.array([places[:, None] - np.eye(3), places[:, None] + np.eye(3)])
        behind, ahead = ndimage.map_coordinates(
            soft, np.moveaxis(around, -1, 0), order=1, mode="nearest"
        )
        normals = (behind - ahead) @ grid.world_to_voxel[:3, :3]
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
        borders[int(other)] = Border(grid.to_world(places), normals)
    return borders
