"""What the worker can be asked to do with a pair. Each task takes the channel first."""

from dataclasses import replace
from typing import Any

import numpy as np

from deepregister import api
from deepregister.corrections import Corrections
from deepregister.evaluation.consistency import Consistency
from deepregister.evaluation.jacobian import jacobian_map
from deepregister.files.labels import as_mask
from deepregister.geometry.box import Box
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.geometry.transform import FIELD_MARGIN_VOXELS, Transform
from deepregister.result import RegistrationResult
from deepregister.settings import RegistrationSettings, Review

from ..messages import Bend, Chain, Found, Pair, Registered, Steering, Voxels, Wanted
from .channel import Channel
from .convert import fromFound, toFound, toLabelMap, toLandmarks, toMask, toTransform
from .measures import Judge
from .moving import carried, carriedVoxels

REGISTRATION_SHARE = 0.9  # of the progress bar
RUN_FACTS = (
    *("succeeded", "message", "match_score", "notes", "settings", "stages", "seconds"),
    *("device", "similarity", "fcm", "guides", "corrections"),
)


def register(
    channel: Channel,
    pair: Pair,
    steering: Steering,
    previous: Found | None,
    settings: RegistrationSettings,
    wanted: Wanted,
) -> Registered:
    """A correction goes on from `previous`."""
    judge = Judge(pair)  # first, so that a mistake costs no wait
    scan, guides, mask = judge.moving, steering.movingGuides, toMask(steering.movingMask)
    start = previous or steering.initial  # it stands in for the parent
    options: dict[str, Any] = {"moving_mask": mask, "moving_guides": toLandmarks(guides)}
    if start:
        options["previous" if previous else "initial"] = fromFound(start)
    else:
        shownGuides = toLandmarks(scan.shownPoints(guides))
        options = {"moving_mask": scan.shownMask(mask), "moving_guides": shownGuides}
    result = api.register(
        pair.fixed.image,
        (scan.own if start else scan.shown).image,
        settings,
        fixed_mask=toMask(steering.fixedMask),
        fixed_guides=toLandmarks(steering.fixedGuides),
        box=steering.box,
        rigid_structures=toLabelMap(steering.rigid),
        progress=lambda stage, share: channel.progress(stage, share * REGISTRATION_SHARE),
        **options,
    )
    rest = Transform() if start else scan.shownToOwn
    toOwn = result.transform.then(rest)
    if start:
        result = replace(result, moving=scan.shown.image, transform=scan.toShown(toOwn))
    assert result.outcome
    stages = result.outcome.stages if wanted.keepStages else ()
    reply = _deliver(channel, judge, result, toOwn, wanted)
    for stage in stages:
        steered = replace(stage.transform, guides_mm=toOwn.guides_mm)
        reply.stages[stage.name] = toFound(steered.then(rest))
    return reply


def restore(
    channel: Channel, pair: Pair, transform: Found, summary: dict[str, Any], wanted: Wanted
) -> Registered:
    """The outputs of a transform that an earlier run, described by `summary`, has found."""
    judge, toOwn = Judge(pair), fromFound(transform)
    reply = _deliver(channel, judge, judge.resultOf(toOwn), toOwn, wanted)
    reply.summary.update(_factsOf(summary))
    return reply


def move(channel: Channel, followers: list[Voxels], transform: Chain, grid: Grid) -> list[Voxels]:
    channel.progress("warping", 0.5)
    return carriedVoxels(followers, toTransform(transform), grid)


def jacobian(channel: Channel, transform: Chain, bend: Bend | None, grid: Grid) -> Image:
    channel.progress("measuring", 0.5)
    ownToShown = toTransform(bend.chain if bend else []).inverse()
    return jacobian_map(toTransform(transform).then(ownToShown), grid)


def consistency(
    channel: Channel, pair: Pair, steering: Steering, transform: Found, summary: dict[str, Any]
) -> tuple[Image, dict[str, Any]]:
    """The reverse run is given what the run that `summary` describes was given."""
    judge = Judge(pair)
    result, used = judge.resultOf(fromFound(transform)), summary.get("corrections") or {}
    masks = toMask(steering.fixedMask), judge.moving.shownMask(toMask(steering.movingMask))
    fixedMask, movingMask = (None if mask is None else as_mask(mask) for mask in masks)
    found = replace(
        result,
        settings=RegistrationSettings(**summary["settings"]),
        masks=(fixedMask, movingMask),
        initial=fromFound(steering.initial) if steering.initial else None,
        corrections=Corrections(
            result.transform if used.get("from_previous") else None,
            Box(**used["box"]) if used.get("box") else None,
        ),
    ).consistency(channel.progress)
    return found.map, vars(found.summary)


def report(
    channel: Channel,
    pair: Pair,
    transform: Found,
    summary: dict[str, Any],
    review: Review,
    consistencyMap: Image | None,
    path: str,
) -> str:
    channel.progress("measuring", 0.1)
    judge, toOwn = Judge(pair), fromFound(transform)
    result = judge.resultOf(toOwn)
    evaluation = replace(judge.measure(result, toOwn), review=review)
    if consistencyMap:  # Slicer may have turned its axes round since
        distances = resample(consistencyMap, Transform(), pair.fixed.image.grid, "nearest")
        found = Consistency.of(distances, summary["consistency"]["reverse_succeeded"])
        evaluation = replace(evaluation, consistency=found)
    channel.progress("reporting", 0.5)
    facts = _factsOf(summary)
    for role, name in (("fixed", pair.fixed.name), ("moving", pair.moving.name)):
        facts[role] = summary[role] | {"name": name}
    result.write_report(path, evaluation, facts)
    return path


def train(channel: Channel, **arguments: Any) -> dict[str, Any]:
    from deepregister.training.api import train_registration

    summary = train_registration(
        **arguments, on_update=lambda update: channel.emit(**update), should_stop=channel.shouldStop
    )
    return dict(summary)


def _deliver(
    channel: Channel, judge: Judge, result: RegistrationResult, toOwn: Transform, wanted: Wanted
) -> Registered:
    channel.progress("measuring", REGISTRATION_SHARE)
    grid, backwards = result.fixed.grid, result.transform.inverse()
    warped = carried(judge.moving.own, toOwn, grid)
    evaluation = judge.measure(result, toOwn, warped.labels)
    channel.progress("warping", (REGISTRATION_SHARE + 1) / 2)
    points = evaluation.landmark_pairs
    return Registered(
        result.to_dict(evaluation),
        toFound(toOwn),
        {},
        _asField(backwards, result.moving.grid) if wanted.inverse else None,
        warped,
        carriedVoxels(wanted.followers, toOwn, grid),
        None
        if points is None
        else np.stack([points.fixed_mm, points.moving_mm, backwards.map_points(points.moving_mm)]),
    )


def _factsOf(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: summary[key] for key in RUN_FACTS if key in summary}


def _asField(transform: Transform, grid: Grid) -> Found:
    """Computed, because other programs cannot read a field that Slicer marks as inverted."""
    field = transform.collapsed(grid.padded(FIELD_MARGIN_VOXELS))
    return toFound(replace(field, guides_mm=transform.guides_mm))
