"""The pyramid's loss: the similarity, the overlap of labels, and a smooth deformation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Grid
from ..geometry.transform import Transform
from ..geometry.volume import Volume
from ..networks.flows import Lattice
from ..networks.gradients import sampled
from ..networks.preprocessing import index_map, seen_on
from ..networks.pyramid import PyramidPrediction
from ..similarity.measure import WINDOW_SIGMA_VOXELS
from .labels import mean_dice, shared_names
from .losses import mismatch, smoothness_weight, squared_gradient
from .precision import mixed_precision
from .registration import Draw, RegistrationTask
from .scans import label_names

GAMMA_DEVIATION = 0.15
MAX_STEP_LABELS = 8  # each step draws this many, so that its cost does not grow with the labels
SMOOTHNESS_SCALE = 2.0  # so that one default suits both architectures


class PyramidTask(RegistrationTask):
    POSE_STRENGTHS = 1.5, 1.5

    def losses(self, network: nn.Module, draws: Sequence[Draw]) -> torch.Tensor:
        return torch.stack(list(map(self._loss, draws, self._predict(network, draws))))

    def accuracy(self, network: nn.Module) -> str:
        scores = []
        for draw in self.validation_draws:
            fixed, moving = draw.fixed.labels, draw.moving.labels
            if not (fixed and moving and shared_names(fixed, moving)):
                continue
            (prediction,) = self._predict(network, [draw])
            grid = self._grid(draw)
            start = self._voxels(draw.fixed.volume.grid.shape)
            start = self._mapped(grid.world_to_voxel @ draw.fixed.volume.grid.voxel_to_world, start)
            to_moving = index_map(draw.moving.volume, draw.moving_pose, grid)
            for points in (start, prediction.map_voxels(start)):
                points = self._mapped(to_moving, points).cpu()
                inside = _inside(points, moving.numbers.shape)
                z, y, x = (points.round().long() * inside[:, None]).T
                scores.append(mean_dice(fixed, moving, moving.numbers[z, y, x] * inside))
        if not scores:
            return ""
        return f"; Dice {np.mean(scores[::2]):.3f} before and {np.mean(scores[1::2]):.3f} after"

    def _predict(self, network: nn.Module, draws: Sequence[Draw]) -> list[PyramidPrediction]:
        images = torch.stack([self._images(draw) for draw in draws]).to(self.device)
        with mixed_precision(self.device):
            return network(images)

    def _images(self, draw: Draw) -> torch.Tensor:
        images = []
        for scan, pose in ((draw.fixed, draw.fixed_pose), (draw.moving, draw.moving_pose)):
            image = seen_on(self._grid(draw), scan.volume, Transform.from_matrix(pose))
            if draw.random and self.settings.augment:
                gamma = float(draw.random.lognormal(0, GAMMA_DEVIATION))
                image = image.clamp_(min=1e-6).log_().mul_(gamma).exp_()
            images.append(image)
        return torch.cat(images)

    def _loss(self, draw: Draw, prediction: PyramidPrediction) -> torch.Tensor:
        """The flows are followed from the finest lattice's points, and interpolated in between."""
        settings, lattice = self.settings, prediction.flows[0].lattice
        moves = prediction.deform_voxels(lattice.points) - lattice.points
        moves = moves.T.reshape(3, *lattice.shape)
        voxels = self._voxels(self.preprocessing.shape)
        deformed = voxels + sampled(moves, voxels / lattice.scale).T
        to_moving = index_map(draw.moving.volume, draw.moving_pose, self._grid(draw))
        points = self._mapped(to_moving, prediction.affine.map_voxels(deformed))
        spacing_mm = np.multiply(self.preprocessing.spacing_mm, lattice.stride).tolist()
        roughness = squared_gradient(moves / lattice.scale[:, None, None, None], spacing_mm)
        loss = (
            self._mismatch(draw, points)
            + SMOOTHNESS_SCALE * smoothness_weight(settings) * roughness
            + settings.affine_weight * prediction.affine.rates[:, :3].abs().mean()
        )
        if prediction.label_logits is None:
            return loss
        label_loss = self._label_loss(draw, points, prediction.label_logits, lattice)
        return loss + settings.label_weight * label_loss

    def _mismatch(self, draw: Draw, points: torch.Tensor) -> torch.Tensor:
        """Where both scans have voxels."""
        grid, fixed, moving = self._grid(draw), draw.fixed.volume, draw.moving.volume
        pose = Transform.from_matrix(draw.fixed_pose)
        target = seen_on(grid, fixed, pose, fill=None).to(self.device)
        warped = sampled(moving.values.to(self.device), points).view(target.shape)
        weight = seen_on(grid, Volume(torch.ones_like(fixed.values), fixed.grid), pose)
        weight = weight.to(self.device) * _inside(points, moving.grid.shape).view(target.shape)
        spacing_mm = np.array(self.preprocessing.spacing_mm)
        sigmas = WINDOW_SIGMA_VOXELS * min(spacing_mm[np.array(grid.shape) > 1]) / spacing_mm
        return mismatch(self.settings.similarity, target, warped, weight, sigmas)

    def _label_loss(
        self, draw: Draw, points: torch.Tensor, logits: torch.Tensor, lattice: Lattice
    ) -> torch.Tensor:
        """One minus Dice, and how badly the features tell the labels."""
        fixed, moving = draw.fixed.labels, draw.moving.labels
        names = [name for name in shared_names(fixed, moving) if name in self._label_indices]
        if not (fixed and moving and names):
            return 0 * logits.sum()  # a team expects a gradient for every weight
        if len(names) > MAX_STEP_LABELS:
            random = draw.random or np.random.default_rng(len(names))
            names = [names[index] for index in random.permutation(len(names))[:MAX_STEP_LABELS]]
        grid = self._grid(draw)
        fixed_masks = Volume(fixed.masks(names, self.device), draw.fixed.volume.grid)
        moving_masks = Volume(moving.masks(names, self.device), draw.moving.volume.grid)
        target = seen_on(grid, fixed_masks, Transform.from_matrix(draw.fixed_pose)).flatten(1)
        warped = sampled(moving_masks.values, points) * _inside(points, moving_masks.grid.shape)
        dice = 2 * (target * warped).sum(1) / (target.sum(1) + warped.sum(1) + 1e-3)

        truth = [
            seen_on(lattice.within(grid), masks, Transform.from_matrix(pose)).flatten(1).T
            for masks, pose in ((fixed_masks, draw.fixed_pose), (moving_masks, draw.moving_pose))
        ]
        logits = logits[..., [self._label_indices[name] for name in names]]
        confusion = functional.binary_cross_entropy_with_logits(logits, torch.stack(truth))
        return 1 - dice.mean() + confusion

    @cached_property
    def _label_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(label_names(self.cohort, self.scans))}

    def _grid(self, draw: Draw) -> Grid:
        return draw.fixed.volume.grid.resized(self.preprocessing.shape)

    def _voxels(self, shape: tuple[int, int, int]) -> torch.Tensor:
        return Lattice(shape, (1, 1, 1), self.device).points

    def _mapped(self, matrix: np.ndarray, points: torch.Tensor) -> torch.Tensor:
        rows = points.new_tensor(matrix[:3])
        return torch.addmm(rows[:, 3], points, rows[:, :3].T)


def _inside(points: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    z, y, x = (
        (points[:, axis].detach() - (size - 1) / 2).abs() < size / 2
        for axis, size in enumerate(shape)
    )
    return z & y & x
