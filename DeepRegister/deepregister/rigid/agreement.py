"""How well two scans' edges run together, whichever side of them is the brighter.

Mutual information rewards any overlap of body with body and air with air. This measure is near
0 unless the structures themselves coincide, on one scale for all anatomy and modalities, so it
can tell a right pose from the best wrong one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from .matching import Matching
from .poses import poses_through

VOXELS_ACROSS = {2: 64, 3: 32}
SAMPLE_COUNT = 2048
FAINT_EDGE = 0.5  # of the mean slope: fainter edges count for less, as they may be noise
NUDGE = 1 / 8  # of the probe's size
OUTLINE_DISCOUNT = 0.75
ENOUGH_VOXELS_ACROSS = 24


class Agreement(NamedTuple):
    correlation: np.ndarray  # of the edges' orientations where the scans overlap: 1 is perfect
    overlap: np.ndarray  # the share of the probe's samples that lie in the target

    @property
    def evidence(self) -> np.ndarray:
        """In proportion to how far the correlation is above chance."""
        return self.correlation * np.sqrt(self.overlap)


def match_score(matching: Matching, pose: np.ndarray) -> float:
    """The evidence for a pose, less what luck could have given.

    Any two round outlines can be laid on each other, and go on agreeing when one is nudged:
    most of that part is taken off. A probe of a few voxels fits somewhere in any large scan.
    """
    dimension, size_mm = matching.dimension, matching.probe.size_mm
    axes = matching.frame[:3, :dimension].T / matching.radius_mm
    shifts_mm = NUDGE * size_mm * np.concatenate([np.zeros((1, 3)), axes, -axes])
    found = agreement_of_poses(matching, pose @ poses_through(np.eye(3), np.zeros(3), shifts_mm))
    sharp = found.correlation[0] - OUTLINE_DISCOUNT * max(found.correlation[1:].mean(), 0)
    voxels_across = size_mm / matching.level(VOXELS_ACROSS[dimension]).spacing_mm
    return float(sharp * np.sqrt(found.overlap[0]) * min(voxels_across / ENOUGH_VOXELS_ACROSS, 1))


def agreement_of_poses(matching: Matching, poses: np.ndarray) -> Agreement:
    return agreement(
        matching, lambda points: points @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
    )


def agreement(matching: Matching, to_target: Callable[[np.ndarray], np.ndarray]) -> Agreement:
    """`to_target` maps (N, 3) points of the probe to (poses, N, 3) points of the target."""
    level, dimension = matching.level(VOXELS_ACROSS[matching.dimension]), matching.dimension
    steps_mm = level.probe.grid.voxel_to_world[:3, 3 - dimension : 3].T / 2
    stencil_mm = np.stack([steps_mm, -steps_mm])[:, :, None]
    points_mm = matching.probe.samples_mm[:SAMPLE_COUNT] + stencil_mm
    mapped_mm = to_target(points_mm.reshape(-1, 3)).reshape(-1, *points_mm.shape)
    landing_mm = (mapped_mm[:, 0, 0] + mapped_mm[:, 1, 0]) / 2
    weights = matching.tensor(level.target.grid.contains(landing_mm), torch.float32)
    if matching.target.mask is not None:
        weights = weights * matching.values_at(matching.target.mask, landing_mm)
    per_mm = matching.tensor(1 / np.linalg.norm(steps_mm, axis=1, keepdims=True), torch.float32)
    first, second = (
        _orientations((values[:, 0] - values[:, 1]) * per_mm, weights)
        for values in (
            matching.values_at(level.probe, points_mm[None]),
            matching.values_at(level.target, mapped_mm),
        )
    )
    norms = ((first**2).sum((1, 2)) * (second**2).sum((1, 2))).sqrt()
    correlation = (first * second).sum((1, 2)) / (norms + 1e-6)
    return Agreement(correlation.cpu().numpy(), weights.mean(1).cpu().numpy())


def _orientations(slopes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The edges' outer products, less what holds no orientation and what all samples share."""
    shares = (weights / weights.sum(1, True).clamp(min=1))[:, None]
    squared = (slopes**2).sum(1, True)
    faint = FAINT_EDGE * (squared.sqrt() * shares).sum(2, True)
    outer = slopes[:, :, None] * slopes[:, None]
    outer.diagonal(0, 1, 2).sub_(squared.mT / slopes.shape[1])
    outer = outer.flatten(1, 2) / (squared + faint**2 + 1e-12)
    return (outer - (outer * shares).sum(2, True)) * weights[:, None]
