"""Registers a pair the other way round, to see where the two directions disagree."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from . import pipeline
from .corrections import Corrections
from .evaluation.consistency import Consistency, round_trip_map
from .geometry.box import Box
from .geometry.transform import Transform
from .geometry.volume import Volume
from .preparation import prepare
from .progress import Progress
from .rigid.fitting import nearest_rigid
from .rigid.matching import matching_of
from .settings import RegistrationSettings

if TYPE_CHECKING:
    from .result import RegistrationResult

RIGID_WITHIN = 1e-3


def check_consistency(result: "RegistrationResult", progress: Progress) -> Consistency:
    """The reverse run sees the images, the masks and the box, but no guide and no field.

    It searches for its own start. Only if that fails, or the user had to give the forward run a
    start, does it take the result's rigid part.
    """
    forward, box = result.transform, result.corrections.box
    if result.corrections.previous is not None and not forward.is_linear:
        box = None  # it confined one correction, and the result holds beyond it
    pair = Corrections(box=box).confined(prepare(result.fixed, result.moving, *result.masks))
    rigid = nearest_rigid(matching_of(pair), forward)
    if box:
        box = Box(forward.map_points(box.center_mm), box.size_mm, rigid[:3, :3] @ box.axes)
    region = matching_of(pair).fixed.region
    del pair

    starts = [None, Transform.from_matrix(rigid).inverse()][result.initial is not None :]
    for start in starts:
        reverse = pipeline.run(
            result.moving,
            result.fixed,
            result.settings or _settings_like(forward),
            fixed_mask=result.masks[1],
            moving_mask=result.masks[0],
            initial=start,
            corrections=Corrections(box=box),
            progress=lambda _, fraction: progress("checking consistency", fraction),
        )
        if reverse.verdict.succeeded:
            break
    inside = Volume(torch.from_numpy(region.voxels).float()[None], region.grid)
    grids = result.fixed.grid, result.moving.grid
    distances = round_trip_map(forward, reverse.transform, *grids, inside)
    distances = replace(distances, dimension=result.fixed.dimension)
    return Consistency.of(distances, bool(reverse.verdict.succeeded))


def _settings_like(transform: Transform) -> RegistrationSettings:
    """Another tool's transform is set against one of the same kind."""
    if not transform.is_linear:
        return RegistrationSettings()
    stretches = np.linalg.svd(transform.matrix[:3, :3], compute_uv=False)
    return RegistrationSettings(
        until="rigid" if max(abs(stretches - 1)) < RIGID_WITHIN else "affine"
    )
