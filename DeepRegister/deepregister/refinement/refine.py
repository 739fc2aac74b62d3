"""Greedy descent on a composed field."""

import numpy as np
import torch

from ..geometry.grid import Grid
from ..geometry.transform import DisplacementField, Transform
from ..geometry.volume import Pair
from ..primitives import blur, resize, warp
from ..similarity import MEASURES
from .descent import adam_step, compose_small, force


def refine(pair: Pair, transform: Transform, similarity: str) -> Transform:
    kind = MEASURES[similarity]
    matrix = transform.matrix
    field = None
    grid: Grid | None = None
    for factor, steps in ((8, 40), (4, 60), (2, 40), (1, 8)):
        spacing = pair.fixed.grid.spacing_mm.min() * factor
        fixed, moving = pair.fixed.coarsened(spacing), pair.moving.coarsened(spacing)
        if field is None or grid is None:
            start = transform.then(Transform.from_matrix(matrix).inverse())
            field = start.displacements(fixed.grid).vectors_voxels
        else:
            ratio = torch.tensor(grid.spacing_mm / fixed.grid.spacing_mm).float()
            field = resize(field * ratio.view(3, 1, 1, 1), fixed.grid.shape)
        grid = fixed.grid
        unit = grid.spacing_mm[np.array(grid.shape) > 1].min() / grid.spacing_mm
        measure = kind(kind.features(fixed.values), None, 1.2 * unit)
        features = kind.features(moving.values)
        index_map = moving.grid.world_to_voxel @ matrix @ grid.voxel_to_world
        state = torch.zeros(4, *grid.shape)
        for step in range(1, steps + 1):
            warped = warp(features, index_map, grid.shape, field)
            pull = blur(force(measure.descent(warped), warped), 2.5 * unit)
            if step == 1:
                floor = pull.square().mean().sqrt() + 1e-12
            size, unbias = 0.6 / (1 - 0.7**step), 1 / (1 - 0.95**step)
            update = adam_step(pull, state, (0.3, 0.05), size, unbias, floor, tuple(unit**2))
            field = blur(compose_small(field, update), 0.5 * unit)
    return Transform((DisplacementField.from_voxels(field, grid),)).then(
        Transform.from_matrix(matrix)
    )
