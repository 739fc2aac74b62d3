"""What the worker can be asked to do. Each task takes the channel first."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deepregister import api
from deepregister.evaluation.evidence import Evaluation
from deepregister.evaluation.jacobian import jacobian_map
from deepregister.evaluation.labels import label_scores
from deepregister.evaluation.truth import LabelPairs, LandmarkPairs, pair_labels, pair_landmarks
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.transform import FIELD_MARGIN_VOXELS, Transform
from deepregister.result import RegistrationResult
from deepregister.settings import RegistrationSettings

from ..messages import Bend, Chain, Registered, Scan, Voxels
from .channel import Channel
from .convert import toChain, toLabelMap, toLandmarks, toMask, toTransform
from .moving import Moving, carried, carriedVoxels

REGISTRATION_SHARE = 0.9  # of the progress bar
RUN_FACTS = (
    *("succeeded", "message", "match_score", "notes", "settings"),
    *("stages", "seconds", "device", "similarity", "fcm"),
)


def register(
    channel: Channel,
    fixed: Scan,
    moving: Scan,
    bend: Bend | None,
    settings: RegistrationSettings,
    fixedMask: list[Image] | None,
    movingMask: list[Image] | None,
    initial: Chain | None,
    followers: list[Voxels],
    keepStages: bool,
    inverse: bool,
) -> Registered:
    scan = Moving(moving, bend)
    landmarks, labels = _pairs(fixed, scan.shown)  # first, so that a mistake costs no wait
    run = partial(
        api.register,
        settings=settings,
        fixed_mask=toMask(fixedMask),
        progress=lambda stage, share: channel.progress(stage, share * REGISTRATION_SHARE),
    )
    mask = toMask(movingMask)
    if initial is None:
        result = run(fixed.image, scan.shown.image, moving_mask=scan.shownMask(mask))
        rest, toOwn = scan.shownToOwn, result.transform.then(scan.shownToOwn)
    else:  # it stands in for the parent
        result = run(fixed.image, moving.image, moving_mask=mask, initial=toTransform(initial))
        rest, toOwn = Transform(), result.transform
        result = replace(result, moving=scan.shown.image, transform=scan.toShown(toOwn))
    assert result.outcome
    channel.progress("measuring", REGISTRATION_SHARE)
    summary = result.to_dict(_withOwnDice(result.measure(landmarks, labels), fixed, scan, toOwn))
    channel.progress("warping", (REGISTRATION_SHARE + 1) / 2)
    backwards = result.transform.inverse()
    stages = result.outcome.stages if keepStages else ()
    return Registered(
        summary,
        toChain(toOwn),
        {stage.name: toChain(stage.transform.then(rest)) for stage in stages},
        _asField(backwards, result.moving.grid) if inverse else None,
        carried(moving, toOwn, fixed.image.grid),
        carriedVoxels(followers, toOwn, fixed.image.grid),
        None
        if landmarks is None
        else np.stack(
            [landmarks.fixed_mm, landmarks.moving_mm, backwards.map_points(landmarks.moving_mm)]
        ),
    )


def move(channel: Channel, followers: list[Voxels], transform: Chain, grid: Grid) -> list[Voxels]:
    channel.progress("warping", 0.5)
    return carriedVoxels(followers, toTransform(transform), grid)


def jacobian(channel: Channel, transform: Chain, bend: Bend | None, grid: Grid) -> Image:
    channel.progress("measuring", 0.5)
    ownToShown = toTransform(bend.chain if bend else []).inverse()
    return jacobian_map(toTransform(transform).then(ownToShown), grid)


def report(
    channel: Channel,
    fixed: Scan,
    moving: Scan,
    bend: Bend | None,
    transform: Chain,
    summary: dict[str, Any],
    path: str,
) -> str:
    channel.progress("measuring", 0.1)
    scan, toOwn = Moving(moving, bend), toTransform(transform)
    result = RegistrationResult(fixed.image, scan.shown.image, scan.toShown(toOwn))
    evaluation = _withOwnDice(result.measure(*_pairs(fixed, scan.shown)), fixed, scan, toOwn)
    channel.progress("reporting", 0.5)
    facts = {key: summary[key] for key in RUN_FACTS if key in summary}
    for role, name in (("fixed", fixed.name), ("moving", moving.name)):
        facts[role] = summary[role] | {"name": name}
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


def _withOwnDice(evaluation: Evaluation, fixed: Scan, scan: Moving, toOwn: Transform) -> Evaluation:
    """Score the segments that the user gets, not those that were bent and then carried again."""
    if scan.shown is scan.own or not (shown := evaluation.labels):
        return evaluation
    pairs = _pairs(fixed, scan.own)[1]
    assert pairs
    own = label_scores(pairs, toOwn, fixed.image.grid)
    before = {score.name: score.before for score in shown.labels}
    scores = [replace(score, before=before[score.name]) for score in own.labels]
    return replace(evaluation, labels=replace(own, before=shown.before, labels=scores))
