"""What the worker can be asked to do. Each task takes the channel first."""

from dataclasses import replace
from typing import Any

import numpy as np

from deepregister import api
from deepregister.evaluation.jacobian import jacobian_map
from deepregister.evaluation.truth import LabelPairs, LandmarkPairs, pair_labels, pair_landmarks
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.transform import FIELD_MARGIN_VOXELS, Transform
from deepregister.result import RegistrationResult
from deepregister.settings import RegistrationSettings
from deepregister.warping import warp_image

from ..messages import Chain, Registered, Scan
from .channel import Channel
from .convert import toChain, toLabelMap, toLandmarks, toMask, toTransform

REGISTRATION_SHARE = 0.9  # of the progress bar
RUN_FACTS = (
    *("succeeded", "message", "match_score", "notes", "settings"),
    *("stages", "seconds", "device", "similarity", "fcm"),
)


def register(
    channel: Channel,
    fixed: Scan,
    moving: Scan,
    settings: RegistrationSettings,
    fixedMask: list[Image] | None,
    movingMask: list[Image] | None,
    initial: Chain | None,
    keepStages: bool,
    inverse: bool,
) -> Registered:
    landmarks, labels = _pairs(fixed, moving)  # first, so that a mistake in them costs no wait
    result = api.register(
        fixed.image,
        moving.image,
        settings,
        fixed_mask=toMask(fixedMask),
        moving_mask=toMask(movingMask),
        initial=None if initial is None else toTransform(initial),
        progress=lambda stage, share: channel.progress(stage, share * REGISTRATION_SHARE),
    )
    assert result.outcome
    channel.progress("measuring", REGISTRATION_SHARE)
    summary = result.to_dict(result.measure(landmarks, labels))
    channel.progress("warping", (REGISTRATION_SHARE + 1) / 2)
    backwards = result.transform.inverse()
    stages = result.outcome.stages if keepStages else ()
    return Registered(
        summary,
        toChain(result.transform),
        {stage.name: toChain(stage.transform) for stage in stages},
        _asField(backwards, moving.image.grid) if inverse else None,
        _warped(moving, result),
        None
        if landmarks is None
        else np.stack(
            [landmarks.fixed_mm, landmarks.moving_mm, backwards.map_points(landmarks.moving_mm)]
        ),
    )


def jacobian(channel: Channel, transform: Chain, grid: Grid) -> Image:
    channel.progress("measuring", 0.5)
    return jacobian_map(toTransform(transform), grid)


def report(
    channel: Channel,
    fixed: Scan,
    moving: Scan,
    transform: Chain,
    summary: dict[str, Any],
    path: str,
) -> str:
    channel.progress("measuring", 0.1)
    result = RegistrationResult(fixed.image, moving.image, toTransform(transform))
    evaluation = result.measure(*_pairs(fixed, moving))
    channel.progress("reporting", 0.5)
    facts = {key: summary[key] for key in RUN_FACTS if key in summary}
    for role, scan in (("fixed", fixed), ("moving", moving)):
        facts[role] = summary[role] | {"name": scan.name}
    result.write_report(path, evaluation, facts)
    return path


def train(channel: Channel, **arguments: Any) -> dict[str, Any]:
    from deepregister.training.api import train_registration

    summary = train_registration(
        **arguments, on_update=lambda update: channel.emit(**update), should_stop=channel.shouldStop
    )
    return dict(summary)


def _pairs(fixed: Scan, moving: Scan) -> tuple[LandmarkPairs | None, LabelPairs | None]:
    """What only the moving scan has is carried along, and not compared."""
    grids = fixed.image.grid, moving.image.grid
    landmarks = labels = None
    if fixed.landmarks:
        points = toLandmarks(fixed.landmarks), toLandmarks(moving.landmarks)
        landmarks = pair_landmarks(*points, *grids)
    if fixed.labels:
        labels = pair_labels(toLabelMap(fixed.labels), toLabelMap(moving.labels), *grids)
    return landmarks, labels


def _asField(transform: Transform, grid: Grid) -> Chain:
    """Computed, because other programs cannot read a field that Slicer marks as inverted."""
    return toChain(transform.collapsed(grid.padded(FIELD_MARGIN_VOXELS)))


def _warped(moving: Scan, result: RegistrationResult) -> Scan:
    transform, grid = result.transform, result.fixed.grid
    points, labels = moving.landmarks, moving.labels
    if points:
        positions = points.positionsMm.copy()
        placed = np.isfinite(positions).all(axis=1)
        positions[placed] = transform.inverse().map_points(positions[placed])
        points = replace(points, positionsMm=positions)
    if labels:
        layers = [warp_image(layer, transform, grid, True, 0) for layer in labels.layers]
        labels = replace(labels, layers=layers)
    image = (
        warp_image(moving.image, transform, grid, True, 0) if moving.isLabelMap else result.warped
    )
    return replace(moving, image=image, landmarks=points, labels=labels)
