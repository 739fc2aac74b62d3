"""How well two scans' edges run together, whichever side of them is the brighter.

Mutual information rewards any overlap of body with body and air with air. This measure is near
0 unless the structures themselves coincide, on one scale for all anatomy and modalities, so it
can tell a right pose from the best wrong one.
"""

from typing import NamedTuple

import numpy as np
import torch

from ..geometry.transform import Transform
from ..geometry.volume import Volume
from ..primitives import sample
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
    points = _stencils(matching)
    return _agreement(matching, points, points, poses @ matching.frame)


def agreement_of_transform(matching: Matching, to_target: Transform) -> Agreement:
    points = _stencils(matching)
    mapped_mm = to_target.map_points(points.cpu().numpy() @ matching.frame[:3].T)
    mapped = matching.tensor(np.insert(mapped_mm, 3, 1, axis=-1), torch.float32)
    return _agreement(matching, points, mapped, np.eye(4)[None])


def _stencils(matching: Matching) -> torch.Tensor:
    """Points to both sides of the samples, in their frame: (2, dimension, samples, 4)."""
    level = matching.level(VOXELS_ACROSS[matching.dimension])
    steps = np.eye(4)[: matching.dimension, None] * level.spacing_mm / 2 / matching.radius_mm
    points = matching.tensor(matching.points[:, :SAMPLE_COUNT].T, torch.float32)
    return points + matching.tensor(np.stack([steps, -steps]), torch.float32)


def _agreement(
    matching: Matching, points: torch.Tensor, mapped: torch.Tensor, to_world: np.ndarray
) -> Agreement:
    """Compare the probe at `points` with the target at each of `to_world @ mapped`."""

    def voxels(volume: Volume, matrices: np.ndarray, where: torch.Tensor) -> torch.Tensor:
        to_voxel = matching.tensor(volume.grid.world_to_voxel[:3] @ matrices, torch.float32)
        return (where.view(-1, 4) @ to_voxel.mT).view(len(matrices), *where.shape[:-1], 3)

    def values(volume: Volume, matrices: np.ndarray, where: torch.Tensor) -> torch.Tensor:
        positions = voxels(volume, matrices, where)
        return sample(volume.values, positions.view(-1, 3)).view(positions.shape[:-1])

    level, middles = matching.level(VOXELS_ACROSS[matching.dimension]), mapped[:, 0].mean(0)
    sizes = matching.tensor(np.array(level.target.grid.shape), torch.float32)
    offsets = voxels(level.target, to_world, middles) - (sizes - 1) / 2
    weights = (offsets.abs() <= sizes / 2).all(2).float()
    if matching.target.mask is not None:
        weights *= values(matching.target.mask, to_world, middles)
    first, second = (
        _orientations(found[:, 0] - found[:, 1], weights)
        for found in (
            values(level.probe, matching.frame[None], points),
            values(level.target, to_world, mapped),
        )
    )
    correlation = torch.cosine_similarity(first.flatten(1), second.flatten(1), eps=1e-3)
    return Agreement(correlation.cpu().numpy(), weights.mean(1).cpu().numpy())


def _orientations(slopes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The edges' outer products, less what holds no orientation and what all samples share."""
    shares = (weights / weights.sum(1, True).clamp(min=1))[:, None]
    squared = (slopes**2).sum(1, True)
    faint = FAINT_EDGE * (squared.sqrt() * shares).sum(2, True)
    damped = slopes / (squared + faint**2 + 1e-12)
    outer = damped[:, :, None] * slopes[:, None]
    outer.diagonal(0, 1, 2).sub_((damped * slopes).mean(1)[:, :, None])
    outer = outer.flatten(1, 2)
    return outer.sub_(outer @ shares.mT).mul_(weights[:, None])
