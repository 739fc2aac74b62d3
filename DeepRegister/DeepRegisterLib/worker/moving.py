"""The moving scan, as it is stored and as the user sees it."""

from dataclasses import replace

import numpy as np

from deepregister.files.labels import LabelMap, as_mask
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.warping import warp_image

from ..messages import Bend, Points, Scan, Segments, Voxels
from .convert import toTransform


class Moving:
    """`own` and `shown` differ only under a deforming parent transform.

    The search and the measures take the scan as shown. Outputs are made from its own voxels, so
    that they are resampled once.
    """

    def __init__(self, own: Scan, bend: Bend | None) -> None:
        self.own = own
        self.shownToOwn = toTransform(bend.chain if bend else [])
        self.shown = carried(own, self.shownToOwn, bend.grid) if bend else own

    def toShown(self, fixedToOwn: Transform) -> Transform:
        return fixedToOwn.then(self.shownToOwn.inverse())

    def shownPoints(self, points: Points | None) -> Points | None:
        return None if points is None else carriedPoints(points, self.shownToOwn)

    def shownMask(self, mask: LabelMap | None) -> LabelMap | Image | None:
        """The padding around a bent scan is masked too: its edge is not anatomy."""
        if self.shown is self.own:
            return mask
        grid = self.own.image.grid
        inside = as_mask(mask) if mask else Image(np.ones(grid.shape, np.uint8), grid)
        return warp_image(inside, self.shownToOwn, self.shown.image.grid, True, 0)


def carried(scan: Scan, gridToScan: Transform, grid: Grid) -> Scan:
    points, labels = scan.landmarks, scan.labels
    if points:
        points = carriedPoints(points, gridToScan)
    if labels:
        labels = carriedSegments(labels, gridToScan, grid)
    image = warp_image(
        scan.image, gridToScan, grid, scan.isLabelMap, 0 if scan.isLabelMap else None
    )
    return replace(scan, image=image, landmarks=points, labels=labels)


def carriedPoints(points: Points, gridToScan: Transform) -> Points:
    positions = points.positionsMm.copy()
    placed = np.isfinite(positions).all(axis=1)
    positions[placed] = gridToScan.inverse().map_points(positions[placed])
    return replace(points, positionsMm=positions)


def carriedSegments(labels: Segments, gridToScan: Transform, grid: Grid) -> Segments:
    layers = [warp_image(layer, gridToScan, grid, True, 0) for layer in labels.layers]
    return replace(labels, layers=layers)


def carriedVoxels(followers: list[Voxels], gridToScan: Transform, grid: Grid) -> list[Voxels]:
    return [
        carriedSegments(voxels, gridToScan, grid)
        if isinstance(voxels, Segments)
        else warp_image(voxels, gridToScan, grid)
        for voxels in followers
    ]
