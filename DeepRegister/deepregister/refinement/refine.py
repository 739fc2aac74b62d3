"""Descent with momentum on a composed field, coarse to fine."""

from collections.abc import Callable

import numpy as np
import torch

from ..geometry.transform import Affine, DisplacementField, Transform
from ..geometry.volume import Pair
from ..primitives import blur, resize, warp
from ..similarity import MEASURES
from .descent import Triple, advance, force
from .levels import Level, moving_features, plan_levels, regridded
from .recipes import Recipe
from .regularity import smoothing_share

SHARE_LIFETIME_STEPS = 4


def refine(
    pair: Pair,
    transform: Transform,
    recipe: Recipe,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Transform:
    """A better transform, as a field and then the linear part of `transform`."""
    matrix = transform.matrix
    levels = plan_levels(pair.fixed.grid, pair.moving.grid)
    grid = levels[0].field_grid
    vectors = transform.residual_field(grid).vectors_voxels.to(pair.fixed.values.device)
    unit_mm = min(levels[-1].spacing_mm, 1.0)
    step_counts = [recipe.finest_steps, recipe.next_steps] + [recipe.coarse_steps] * len(levels)
    step_counts = step_counts[: len(levels)][::-1]
    work = np.multiply(step_counts, [level.grid.voxel_count for level in levels])
    for index, (level, steps) in enumerate(zip(levels, step_counts, strict=True)):
        vectors, grid = regridded(vectors, grid, level.field_grid, cubic=True), level.field_grid
        coarseness = min(level.spacing_mm / unit_mm, 8.0) / 2
        descent = _Descent(pair, level, matrix, vectors, recipe, coarseness)
        for step in range(steps):
            on_progress(float((work[:index].sum() + work[index] * step / steps) / work.sum()))
            vectors = descent.step(vectors, step)
    return Transform((DisplacementField.from_voxels(vectors, grid), Affine(matrix)))


class _Descent:
    """One level's images, constants and momentum."""

    def __init__(
        self,
        pair: Pair,
        level: Level,
        matrix: np.ndarray,
        field: torch.Tensor,
        recipe: Recipe,
        coarseness: float,
    ) -> None:
        self.level, self.recipe = level, recipe
        kind = MEASURES[recipe.similarity]
        moving = moving_features(pair, level, matrix, kind)
        self.moving = moving.values
        self.index_map = moving.grid.world_to_voxel @ matrix @ level.grid.voxel_to_world
        fixed = kind.features(pair.fixed.resized(level.grid.shape).values)
        weight = pair.overlap(level.grid, matrix, level.field_on_images(field))
        self.measure = kind(fixed, weight, recipe.window_sigma * level.voxels_per_step)
        self.measure.adapt(lambda: self._warped(field))
        self.conditioning = self.measure.conditioning
        if pair.fixed_mask or pair.moving_mask:  # windows reach past a mask, but forces must not
            self.conditioning = weight if self.conditioning is None else weight * self.conditioning
        field_voxels = level.voxels_per_step / level.field_scale
        self.force_sigmas = (
            recipe.force_sigma * coarseness**recipe.force_sigma_growth * field_voxels
        )
        self.field_sigmas = recipe.field_sigma * field_voxels
        gain = recipe.gain * coarseness**recipe.gain_growth
        if level.field_scale.max() > 1:
            gain *= recipe.finest_gain
            self.field_sigmas *= recipe.finest_sigma
        self.gains = _triple(gain * level.voxels_per_step**recipe.anisotropy / level.field_scale)
        self.max_step = recipe.max_step / level.field_scale.max()
        self.velocity = torch.zeros_like(field)

    def step(self, field: torch.Tensor, number: int) -> torch.Tensor:
        recipe = self.recipe
        pull = blur(resize(self._force(field), field.shape[1:]), self.force_sigmas)
        field = advance(field, self.velocity, pull, self.gains, recipe.momentum, self.max_step)
        if number % SHARE_LIFETIME_STEPS == 0:
            self.share = smoothing_share(
                field,
                _triple(self.level.field_grid.spacing_mm),
                recipe.yield_strain,
                recipe.least_share,
                recipe.tight_determinant,
            )
        return field.lerp_(blur(field, self.field_sigmas), self.share)

    def _warped(self, field: torch.Tensor) -> torch.Tensor:
        level = self.level
        return warp(self.moving, self.index_map, level.grid.shape, level.field_on_images(field))

    def _force(self, field: torch.Tensor) -> torch.Tensor:
        warped = self._warped(field)
        descent = self.measure.descent(warped)
        if self.conditioning is not None:
            descent *= self.conditioning
        return force(descent, warped)


def _triple(values: np.ndarray) -> Triple:
    z, y, x = values.tolist()
    return z, y, x
