"""Descent with momentum on a composed field, coarse to fine."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch

from ..geometry.transform import Affine, DisplacementField, Transform
from ..geometry.volume import Pair
from ..primitives import blur, resize, warp
from ..similarity import MEASURES
from .descent import advance, as_triple, force
from .extent import cropped_to_overlap, without_blanks
from .levels import Level, moving_features, plan_levels, regridded
from .recipes import Recipe, for_same_anatomy, shows_same_anatomy
from .regularity import smoothing_share

SHARE_LIFETIME_STEPS = 4


def refine(
    pair: Pair,
    transform: Transform,
    recipe: Recipe,
    on_progress: Callable[[float], None] = lambda fraction: None,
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
        if finest and shows_same_anatomy(pair, level, matrix, field):
            level_recipe = for_same_anatomy(level_recipe)
        descent = _descend(pair, level, matrix, field, level_recipe)
        for _ in range(step_count):
            field = next(descent)
            work_done += level.grid.voxel_count
            on_progress(float(work_done / all_work))
    return Transform((DisplacementField.from_voxels(field, grid), Affine(matrix)))


def _descend(
    pair: Pair, level: Level, matrix: np.ndarray, field: torch.Tensor, recipe: Recipe
) -> Iterator[torch.Tensor]:
    """Yields the field after each step."""
    force_under = _force_function(pair, level, matrix, field, recipe)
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
        yield field.lerp_(blur(field, recipe.field_sigma * unit), share)


def _force_function(
    pair: Pair, level: Level, matrix: np.ndarray, start: torch.Tensor, recipe: Recipe
) -> Callable[[torch.Tensor], torch.Tensor]:
    """What the images ask of a field, at each voxel of the level's grid."""
    kind = MEASURES[recipe.similarity]
    moving = moving_features(pair, level, matrix, kind)
    index_map = moving.grid.world_to_voxel @ matrix @ level.grid.voxel_to_world

    def warped_by(field: torch.Tensor) -> torch.Tensor:
        return warp(moving.values, index_map, level.grid.shape, level.field_on_images(field))

    fixed = kind.features(pair.fixed.resized(level.grid.shape).values)
    weight = pair.overlap(level.grid, matrix, level.field_on_images(start))
    # A window needs neighbours on every axis, so it narrows only across really thick slices.
    measure = kind(fixed, weight, recipe.window_sigma * np.minimum(2 * level.voxels_per_step, 1))
    measure.adapt(lambda: warped_by(start))
    factor = measure.conditioning
    if pair.fixed_mask or pair.moving_mask:  # windows reach past a mask, but forces must not
        factor = weight if factor is None else weight * factor

    def force_under(field: torch.Tensor) -> torch.Tensor:
        warped = warped_by(field)
        descent = measure.descent(warped)
        return force(descent if factor is None else descent.mul_(factor), warped)

    return force_under
