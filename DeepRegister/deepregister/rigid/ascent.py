"""Climbs mutual information from many poses at once, by Gauss-Newton steps."""

import numpy as np
import torch

from .information import mutual_information
from .matching import Detail, Matching
from .poses import generators

LONGEST_STEP_VOXELS = 1.5
FIRST_GAIN = 2.0
DAMPING = 0.02  # of the mean curvature: a direction that the images say nothing about stays put
STRAIN_COST = 1.0  # nats for each squared unit of stretch or shear


def scores(matching: Matching, detail: Detail, poses: np.ndarray) -> np.ndarray:
    to_voxel = matching.level(detail.voxels_across).target.grid.world_to_voxel[:3]
    index_maps = matching.tensor(to_voxel @ poses @ matching.frame, torch.float32)
    information = mutual_information(matching.comparison(detail), index_maps, derivatives=False)
    return information.score.cpu().numpy()


def climb(
    matching: Matching, detail: Detail, poses: np.ndarray, steps: int, affine: bool = False
) -> np.ndarray:
    """The (N, 4, 4) poses after `steps` steps each. Nothing in the loop waits for a GPU."""
    level, comparison = matching.level(detail.voxels_across), matching.comparison(detail)
    to_voxel = matching.tensor(level.target.grid.world_to_voxel[:3])
    directions = generators(matching.dimension, affine)
    count = len(directions)
    strains = (directions + directions.transpose(0, 2, 1))[:, :3, :3] / 2
    stiffness = matching.tensor(2 * STRAIN_COST * np.einsum("pij,qij->pq", strains, strains))
    # A step's mean squared length in the samples' frame is `step @ metric @ step`.
    metric = matching.tensor(np.einsum("pij,qij->pq", directions @ matching.moments, directions))
    basis = matching.tensor(directions)
    identity = torch.eye(4, dtype=basis.dtype, device=basis.device)
    damping = DAMPING / count * torch.eye(count, dtype=basis.dtype, device=basis.device)
    longest = LONGEST_STEP_VOXELS * level.spacing_mm / matching.radius_mm

    placed = matching.tensor(poses @ matching.frame)
    step = travelled = placed.new_zeros(len(poses), 1, count)
    gain = placed.new_full((len(poses), 1, 1), FIRST_GAIN)
    slope = torch.zeros_like(gain)
    for index in range(steps):
        index_maps = to_voxel @ placed
        information = mutual_information(comparison, index_maps.float(), derivatives=True)
        jacobian = (index_maps[:, None] @ basis).flatten(2)
        gradient = jacobian @ information.gradient.double()[:, :, None]
        curvature = jacobian @ information.curvature.double() @ jacobian.mT
        curvature += (curvature.diagonal(0, 1, 2).sum(1) + 1e-6)[:, None, None] * damping
        if affine:
            gradient -= stiffness @ travelled.mT
            curvature += stiffness
        if index:
            # Far from the peak Fisher's curvature is much too high. The slope that is left
            # along the last step tells by how much that step was too short or too long.
            left = step @ gradient / (slope + 1e-30)
            gain = gain / (1 - left).clamp(0.5, 3.0)
        step = gain * torch.linalg.solve_ex(curvature, gradient)[0].mT
        excess = ((step @ metric @ step.mT).sqrt() / longest).clamp(min=1)
        step, gain = step / excess, gain / excess
        slope = step @ gradient
        travelled = travelled + step
        # Cayley's map turns a small turn into an exact rotation, and never into a mirror.
        half = (step @ basis.flatten(1)).view(-1, 4, 4) / 2
        placed = placed @ torch.linalg.solve_ex(identity - half, identity + half)[0]
    return placed.cpu().numpy() @ np.linalg.inv(matching.frame)
