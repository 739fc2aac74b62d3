"""Between the messages, which need no torch, and the engine's own types."""

from dataclasses import replace

import numpy as np

from deepregister.files import labels as engineLabels
from deepregister.files.landmarks import Landmarks
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.geometry.transform import Affine, DisplacementField, InverseField, Step, Transform

from ..messages import Chain, Field, Found, Points, Segments


def toTransform(chain: Chain) -> Transform:
    def toStep(step: np.ndarray | Field) -> Step:
        if not isinstance(step, Field):
            return Affine(step)
        field = DisplacementField(step.vectorsMm, step.grid)
        return field.inverse() if step.inverted else field

    return Transform(tuple(map(toStep, chain)))


def toChain(transform: Transform) -> Chain:
    def fromStep(step: Step) -> np.ndarray | Field:
        if isinstance(step, Affine):
            return step.matrix
        field = step.field if isinstance(step, InverseField) else step
        assert isinstance(field, DisplacementField)
        return Field(field.vectors_mm, field.grid, inverted=field is not step)

    return list(map(fromStep, transform.steps))


def fromFound(found: Found) -> Transform:
    return replace(toTransform(found.chain), guides_mm=found.guidesMm)


def toFound(transform: Transform) -> Found:
    return Found(toChain(transform), transform.guides_mm)


def toLandmarks(points: Points | None) -> Landmarks | None:
    return None if points is None else Landmarks(points.positionsMm, tuple(points.names))


def toLabelMap(labels: Segments | None) -> engineLabels.LabelMap | None:
    if labels is None:
        return None
    segments = [engineLabels.Segment(s.value, s.layer, s.name, s.color) for s in labels.segments]
    return engineLabels.LabelMap(_onOneGrid(labels.layers), tuple(segments))


def toMask(layers: list[Image] | None) -> engineLabels.LabelMap | None:
    return None if layers is None else engineLabels.LabelMap(_onOneGrid(layers), ())


def _onOneGrid(layers: list[Image]) -> tuple[Image, ...]:
    """Slicer crops each layer of a segmentation to its own box."""
    first = layers[0].grid
    if all(layer.grid.matches(first) for layer in layers):
        return tuple(replace(layer, grid=first) for layer in layers)
    corners = first.to_voxel(np.concatenate([layer.grid.corners_mm for layer in layers]))
    start, stop = np.round(corners.min(axis=0) + 0.5), np.round(corners.max(axis=0) + 0.5)
    grid = first.region(start, stop - start)
    return tuple(resample(layer, Transform(), grid, "nearest") for layer in layers)
