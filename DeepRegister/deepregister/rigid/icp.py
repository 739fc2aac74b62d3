"""Iterative closest points between the scans' outlines (2D) or surfaces (3D)."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import expm
from scipy.spatial import KDTree

from ..geometry.grid import apply_matrix
from ..primitives import blur
from .foreground import find_foreground
from .matching import Matching, Scan, even_sequence
from .poses import generators

VOXELS_ACROSS = {2: 192, 3: 56}
POINT_COUNT = 1500
FEWEST_PAIRS = 12
MAX_ITERATIONS = 60
FACING = 0.5  # the least cosine between the normals of a pair
SETTLED_VOXELS = 0.01


class Surface(NamedTuple):
    points_mm: np.ndarray
    normals: np.ndarray


def find_surface(scan: Scan, spacing_mm: float) -> Surface:
    """Where tissue meets air, inside the body too. The ends of the field of view are no surface."""
    foreground = find_foreground(scan.volume, spacing_mm=spacing_mm)
    grid = foreground.grid
    tissue = foreground.inside & (foreground.contrast >= foreground.threshold)
    smooth = blur(torch.from_numpy(tissue)[None].float(), 1.0)[0].numpy()
    padded = np.pad(smooth, 1, mode="edge")
    indices = np.argwhere(abs(smooth - 0.5) < 0.2)
    around = indices[:, None] + 1
    steps = np.eye(3, dtype=int)
    slopes = (padded[tuple((around + steps).T)] - padded[tuple((around - steps).T)]).T / 2
    slopes = slopes @ grid.world_to_voxel[:3, :3]
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    keep = lengths[:, 0] > 0.15 / grid.spacing_mm.max()
    if scan.mask is not None:
        keep &= scan.mask.on_grid(grid).values[0].cpu().numpy()[tuple(indices.T)] > 0.5
    indices, normals, lengths = indices[keep], slopes[keep] / lengths[keep], lengths[keep]
    # One Newton step moves each voxel's centre onto the surface.
    depths_mm = (smooth[tuple(indices.T)][:, None] - 0.5) / lengths
    return Surface(grid.to_world(indices) - depths_mm * normals, normals)


def closest_points(matching: Matching, pose: np.ndarray) -> np.ndarray:
    """Minimise the distances from the probe's points to the target's tangent planes.

    What only one scan shows is left out: points beyond the target's field of view and pairs that
    face different ways are dropped, and the others count for less the further apart they are.
    """
    spacing_mm = matching.probe.size_mm / VOXELS_ACROSS[matching.dimension]
    probe, target = (find_surface(scan, spacing_mm) for scan in (matching.probe, matching.target))
    if min(len(probe.points_mm), len(target.points_mm)) < FEWEST_PAIRS:
        return pose
    picks = np.unique((even_sequence(POINT_COUNT, 1) * len(probe.points_mm)).astype(int))
    frame, to_frame = matching.frame, np.linalg.inv(matching.frame)
    local = np.column_stack([apply_matrix(to_frame, probe.points_mm[picks]), np.ones(len(picks))])
    directions = generators(matching.dimension, affine=False)
    tree = KDTree(target.points_mm, balanced_tree=False)
    for _ in range(MAX_ITERATIONS):
        placed = (pose @ frame)[:3]
        points_mm = local @ placed.T
        distances_mm, nearest = tree.query(points_mm, eps=0.1)
        normals = target.normals[nearest]
        paired = (probe.normals[picks] @ pose[:3, :3].T * normals).sum(axis=1) > FACING
        paired &= matching.target.volume.grid.contains(points_mm)
        if paired.sum() < FEWEST_PAIRS:
            break
        scale_mm = 1.5 * np.median(distances_mm[paired]) + 1e-6
        weights = paired / (1 + (distances_mm / scale_mm) ** 2) ** 2
        gaps_mm = ((target.points_mm[nearest] - points_mm) * normals).sum(axis=1)
        jacobian = (local @ (placed @ directions).swapaxes(1, 2) * normals).sum(axis=2)
        # One modality's surface lies further out than another's all round: that is no motion.
        jacobian -= np.average(jacobian, axis=1, weights=weights)[:, None]
        curvature = jacobian * weights @ jacobian.T
        curvature += 1e-3 * np.trace(curvature) * np.eye(len(directions))  # a cylinder may slide
        step = np.linalg.solve(curvature, jacobian @ (weights * gaps_mm))
        pose = pose @ frame @ expm(np.tensordot(step, directions, 1)) @ to_frame
        if np.linalg.norm(step) * matching.radius_mm < SETTLED_VOXELS * spacing_mm:
            break
    return pose
