"""Descent with momentum on a composed field, coarse to fine."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch

from ..geometry.transform import Affine, DisplacementField, Transform
from ..geometry.volume import Pair
from ..primitives import blur, resize
from ..similarity import MEASURES
from .constraints import NO_CONSTRAINTS, Constraints, FieldFunction
from .descent import advance, as_triple, force
from .extent import cropped_to_overlap, without_blanks
from .levels import Level, LevelImages, plan_levels, regridded
from .recipes import Recipe, for_same_anatomy, shows_same_anatomy
from .regularity import smoothing_share

SHARE_LIFETIME_STEPS = 4
# A guide first takes its surroundings along. Then it holds less, so that the images settle those.
HOLDING_REACH = 0.5


def refine(
    pair: Pair,
    transform: Transform,
    recipe: Recipe,
    on_progress: Callable[[float], None] = lambda fraction: None,
    constraints: Constraints = NO_CONSTRAINTS,
) -> Transform:
    """A better transform: a field, and then the linear part of `transform`."""
    matrix = transform.matrix
    if recipe.across_modalities:
        pair = without_blanks(pair, matrix)
    pair = cropped_to_overlap(pair, matrix)
    levels = plan_levels(pair.fixed.grid, pair.moving.grid)
    step_counts = recipe.step_counts(len(levels))
    work_done, all_work = 0, np.dot(step_counts, [level.grid.voxel_count for level in levels])

    grid = levels[0].field_grid
    field = transform.residual_field(grid).vectors_voxels.to(pair.fixed.values.device)
    for level, step_count in zip(levels, step_counts, strict=True):
        field, grid = regridded(field, grid, level.field_grid, cubic=True), level.field_grid
        level_recipe = recipe.scaled(level.spacing_mm, levels[-1].spacing_mm)
        finest = level is levels[-1] and not recipe.across_modalities
        if level is levels[0]:
            field = constraints.on(grid, transform, field.device, exact=False)(field)
        constrained = constraints.on(
            grid, transform, field.device, exact=level is levels[-1], reach=HOLDING_REACH
        )
        images = LevelImages(pair, level, matrix, field)
        if finest and shows_same_anatomy(images):
            level_recipe = for_same_anatomy(level_recipe)
        force_under = _force_function(images, level_recipe)
        del images  # the steps need the memory
        descent = _descend(level, field, force_under, constrained, level_recipe.stiffened())
        for _ in range(step_count):
            field = next(descent)
            work_done += level.grid.voxel_count
            on_progress(float(work_done / all_work))
    return Transform((DisplacementField.from_voxels(field, grid), Affine(matrix)))


def _descend(
    level: Level,
    field: torch.Tensor,
    force_under: FieldFunction,
    constrained: FieldFunction,
    recipe: Recipe,
) -> Iterator[torch.Tensor]:
    """Yields the field after each step."""
    # Smoothing and steps follow distance in millimetres, whatever the voxels' shape.
    unit = level.voxels_per_step / level.field_scale
    gains = as_triple(recipe.gain * level.voxels_per_step * unit)
    max_step = recipe.max_step / level.field_scale.max()
    spacing_mm = as_triple(level.field_grid.spacing_mm)
    velocity, share = torch.zeros_like(field), None
    for number in itertools.count():
        pull = blur(resize(force_under(field), field.shape[1:]), recipe.force_sigma * unit)
        field = advance(field, velocity, pull, gains, recipe.momentum, max_step)
        if share is None or number % SHARE_LIFETIME_STEPS == 0:
            share = smoothing_share(field, spacing_mm, recipe.yield_strain, recipe.least_smoothing)
        field = constrained(field.lerp_(blur(field, recipe.field_sigma * unit), share))
        yield field


def _force_function(images: LevelImages, recipe: Recipe) -> FieldFunction:
    """What the images ask of a field, at each voxel of the level's grid."""
    kind, weight = MEASURES[recipe.similarity], images.weight
    moving = images.moving_features(kind)
    warped_by = images.warping(moving)
    # A window needs neighbours on every axis, so it narrows only across really thick slices.
    window_sigmas = recipe.window_sigma * np.minimum(2 * images.level.voxels_per_step, 1)
    measure = kind(kind.features(images.fixed), weight, window_sigmas)
    is_plain = moving.values is images.moving.values
    measure.adapt(lambda: images.warped if is_plain else warped_by(images.start))
    factor = measure.conditioning
    if images.is_masked:  # windows reach past a mask, but forces must not
        factor = weight if factor is None else weight * factor

    def force_under(field: torch.Tensor) -> torch.Tensor:
        warped = warped_by(field)
        descent = measure.descent(warped)
        return force(descent if factor is None else descent.mul_(factor), warped)

    return force_under
