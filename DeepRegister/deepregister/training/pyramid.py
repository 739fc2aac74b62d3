"""The pyramid's loss: the similarity, the overlap of labels, and a smooth deformation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Grid
from ..geometry.volume import Pair
from ..networks.flows import Lattice
from ..networks.gradients import sampled
from ..networks.preprocessing import index_map
from ..networks.pyramid import PyramidPrediction
from ..pipeline import run_on_pair
from ..primitives import warp
from ..settings import RegistrationSettings
from ..similarity.measure import WINDOW_SIGMA_VOXELS
from .augmentation import random_bend, random_contrast
from .labels import mean_dice, shared_names
from .losses import mismatch, smoothness_weight, squared_gradient
from .precision import mixed_precision
from .registration import Dice, Draw, RegistrationTask
from .scans import label_names

MAX_STEP_LABELS = 8  # each step draws this many, so that its cost does not grow with the labels
MAX_SCORED_PAIRS = 12
SMOOTHNESS_SCALE = 2.0  # so that one default suits both architectures


@dataclass(frozen=True, eq=False)
class View:
    """What a step sees of a pair: the network's grid or a patch of it, with the fixed scan bent."""

    draw: Draw
    grid: Grid
    bend: torch.Tensor | None = None

    @cached_property
    def to_moving(self) -> np.ndarray:
        return index_map(self.draw.moving.volume, self.draw.moving_pose, self.grid)

    def of_fixed(self, values: torch.Tensor, fill: float | None = 0.0) -> torch.Tensor:
        """`values` lie on the fixed scan's own grid."""
        to_fixed = index_map(self.draw.fixed.volume, self.draw.fixed_pose, self.grid)
        bend = None if self.bend is None else self.bend.to(values.device)
        return warp(values, to_fixed, self.grid.shape, bend, fill)

    def of_moving(self, values: torch.Tensor) -> torch.Tensor:
        return warp(values, self.to_moving, self.grid.shape, fill=0.0)


class PyramidTask(RegistrationTask):
    POSE_STRENGTHS = 1.5, 1.5

    def losses(self, network: nn.Module, draws: Sequence[Draw]) -> torch.Tensor:
        views = [self._view(draw) for draw in draws]
        return torch.stack(list(map(self._loss, views, self._predict(network, views))))

    def dice(self, network: nn.Module) -> Dice | None:
        scores = []
        for draw in self._labelled_draws:
            own = draw.fixed.volume.grid
            view = View(draw, own.resized(self.preprocessing.shape))
            (prediction,) = self._predict(network, [view])
            to_view = view.grid.world_to_voxel @ own.voxel_to_world
            start = self._mapped(to_view, self._voxels(own.shape))
            ends = start, prediction.map_voxels(start)
            scores.append([_dice(draw, self._mapped(view.to_moving, each).cpu()) for each in ends])
        if not scores:
            return None
        before, after = np.mean(scores, axis=0)
        return Dice(before, after, self._dice_without_model)

    @cached_property
    def _labelled_draws(self) -> list[Draw]:
        draws = self.validation_draws
        labelled = [each for each in draws if shared_names(each.fixed.labels, each.moving.labels)]
        return labelled[:MAX_SCORED_PAIRS]

    @cached_property
    @torch.no_grad()
    def _dice_without_model(self) -> float:
        scores = []
        for draw in self._labelled_draws:
            fixed, moving = draw.fixed.volume, draw.moving.volume
            transform = run_on_pair(Pair(fixed, moving), RegistrationSettings()).transform
            points_mm = transform.map_points(fixed.grid.points_mm().reshape(-1, 3))
            scores.append(_dice(draw, torch.from_numpy(moving.grid.to_voxel(points_mm))))
        return float(np.mean(scores))

    def _view(self, draw: Draw) -> View:
        grid = draw.fixed.volume.grid.resized(self.preprocessing.shape)
        if patch_shape := self.preprocessing.patch_shape:
            slack = np.subtract(grid.shape, patch_shape)
            corner = draw.random.integers(slack + 1) if draw.random else slack // 2
            grid = grid.region(corner, patch_shape)
        if draw.random and self.settings.augment:
            return View(draw, grid, random_bend(grid, draw.random))
        return View(draw, grid)

    def _predict(self, network: nn.Module, views: Sequence[View]) -> list[PyramidPrediction]:
        images = torch.stack([self._images(view) for view in views]).to(self.device)
        with mixed_precision(self.device):
            return network(images)

    def _images(self, view: View) -> torch.Tensor:
        draw = view.draw
        fixed, moving = draw.fixed.volume.values, draw.moving.volume.values
        if draw.random and self.settings.augment:
            fixed, moving = (random_contrast(each, draw.random) for each in (fixed, moving))
        return torch.cat([view.of_fixed(fixed), view.of_moving(moving)])

    def _loss(self, view: View, prediction: PyramidPrediction) -> torch.Tensor:
        """The flows are followed from the finest lattice's points, and interpolated in between."""
        settings, lattice = self.settings, prediction.flows[0].lattice
        moves = prediction.moves_voxels()
        voxels = self._voxels(view.grid.shape)
        deformed = voxels + sampled(moves, voxels / lattice.scale).T
        points = self._mapped(view.to_moving, prediction.affine.map_voxels(deformed))
        spacing_mm = np.multiply(self.preprocessing.spacing_mm, lattice.stride).tolist()
        roughness = squared_gradient(moves / lattice.scale[:, None, None, None], spacing_mm)
        loss = (
            self._mismatch(view, points)
            + SMOOTHNESS_SCALE * smoothness_weight(settings) * roughness
            + settings.affine_weight * prediction.affine.rates[:, :3].abs().mean()
        )
        if prediction.label_logits is None:
            return loss
        label_loss = self._label_loss(view, points, prediction.label_logits, lattice)
        return loss + settings.label_weight * label_loss

    def _mismatch(self, view: View, points: torch.Tensor) -> torch.Tensor:
        """Where both scans have voxels."""
        grid, fixed, moving = view.grid, view.draw.fixed.volume, view.draw.moving.volume
        target = view.of_fixed(fixed.values, fill=None).to(self.device)
        warped = sampled(moving.values.to(self.device), points).view(target.shape)
        weight = view.of_fixed(torch.ones_like(fixed.values)).to(self.device)
        weight *= _inside(points, moving.grid.shape).view(target.shape)
        spacing_mm = np.array(self.preprocessing.spacing_mm)
        sigmas = WINDOW_SIGMA_VOXELS * min(spacing_mm[np.array(grid.shape) > 1]) / spacing_mm
        return mismatch(self.settings.similarity, target, warped, weight, sigmas)

    def _label_loss(
        self, view: View, points: torch.Tensor, logits: torch.Tensor, lattice: Lattice
    ) -> torch.Tensor:
        """One minus Dice, and how badly the features tell the labels."""
        draw = view.draw
        fixed, moving = draw.fixed.labels, draw.moving.labels
        names = [name for name in shared_names(fixed, moving) if name in self._label_indices]
        if not (fixed and moving and names):
            return 0 * logits.sum()  # a team expects a gradient for every weight
        if len(names) > MAX_STEP_LABELS:
            random = draw.random or np.random.default_rng(len(names))
            names = [names[index] for index in random.permutation(len(names))[:MAX_STEP_LABELS]]
        fixed_masks, moving_masks = (each.masks(names, self.device) for each in (fixed, moving))
        shown = torch.stack([view.of_fixed(fixed_masks), view.of_moving(moving_masks)])
        target = shown[0].flatten(1)
        warped = sampled(moving_masks, points) * _inside(points, moving.numbers.shape)
        dice = 2 * (target * warped).sum(1) / (target.sum(1) + warped.sum(1) + 1e-3)

        z, y, x = lattice.stride
        truth = shown[..., ::z, ::y, ::x].flatten(2).mT
        logits = logits[..., [self._label_indices[name] for name in names]]
        confusion = functional.binary_cross_entropy_with_logits(logits, truth)
        return 1 - dice.mean() + confusion

    @cached_property
    def _label_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(label_names(self.cohort, self.scans))}

    def _voxels(self, shape: tuple[int, int, int]) -> torch.Tensor:
        return Lattice(shape, (1, 1, 1), self.device).points

    def _mapped(self, matrix: np.ndarray, points: torch.Tensor) -> torch.Tensor:
        rows = points.new_tensor(matrix[:3])
        return torch.addmm(rows[:, 3], points, rows[:, :3].T)


def _dice(draw: Draw, points: torch.Tensor) -> float:
    """`points` are where the fixed scan's voxels lie in the moving one."""
    fixed, moving = draw.fixed.labels, draw.moving.labels
    assert fixed and moving
    inside = _inside(points, moving.numbers.shape)
    z, y, x = (points.round().long() * inside[:, None]).T
    return mean_dice(fixed, moving, moving.numbers[z, y, x] * inside)


def _inside(points: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    z, y, x = (
        (points[:, axis].detach() - (size - 1) / 2).abs() < size / 2
        for axis, size in enumerate(shape)
    )
    return z & y & x
