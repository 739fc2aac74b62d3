"""The task of learning to register pairs, without labels."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import nn

from .. import similarity
from ..geometry.transform import Transform
from ..networks.architectures import Architecture
from ..networks.card import Card
from ..networks.model import Model
from ..networks.preprocessing import Preprocessing, index_map, network_input, seen_on
from ..networks.published import Prediction, PublishedNetwork
from ..primitives import sample
from .augmentation import random_pose
from .cohort import Cohort, IndexPair
from .loop import Achievement
from .losses import regularization
from .precision import mixed_precision
from .scans import Scan
from .settings import TrainingSettings


@dataclass(frozen=True, eq=False)
class Example:
    """A pair, ready for the network and for the loss."""

    images: torch.Tensor  # the network's input
    fixed: torch.Tensor  # on the detail grid
    moving: torch.Tensor  # on its own grid, so that it is interpolated once
    to_moving: torch.Tensor  # 4x4, from the network's voxels to the moving image's


@dataclass(frozen=True, eq=False)
class RegistrationTask:
    cohort: Cohort
    scans: list[Scan]
    architecture: Architecture
    preprocessing: Preprocessing
    settings: TrainingSettings
    device: torch.device

    def training_loss(self, network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        examples = [
            self.example(self.cohort.draw(random), random if self.settings.augment else None)
            for _ in range(self.settings.batch_size)
        ]
        return self._losses(network, examples).mean()

    def validation_loss(self, network: nn.Module) -> float:
        pairs, size = self.cohort.validation_pairs, self.settings.batch_size
        losses = [
            self._losses(network, [self.example(pair) for pair in pairs[first : first + size]])
            for first in range(0, len(pairs), size)
        ]
        return float(torch.cat(losses).mean())

    def write_model(self, network: nn.Module, achievement: Achievement, path: Path) -> None:
        card, settings = self._card(achievement), asdict(self.settings)
        trained = cast(PublishedNetwork, network)
        Model(self.architecture, trained, self.preprocessing, card, settings).write(path)

    def example(self, pair: IndexPair, random: np.random.Generator | None = None) -> Example:
        """With `random`, both scans are moved together, and the moving one once more."""
        fixed, moving = self.scans[pair[0]], self.scans[pair[1]]
        grid = fixed.volume.grid.resized(self.preprocessing.shape)
        detail = self.preprocessing.detail_grid(grid)
        fixed_pose, moving_pose = np.eye(4), self.preprocessing.start(fixed.mass, moving.mass)
        if random is not None:
            fixed_pose = random_pose(grid, random)
            moving_pose = moving_pose @ fixed_pose @ random_pose(grid, random)
        fixed_values = seen_on(detail, fixed.volume, Transform.from_matrix(fixed_pose), fill=None)
        moving_values = seen_on(detail, moving.volume, Transform.from_matrix(moving_pose))
        tensors = (
            network_input(fixed_values, moving_values, grid.shape),
            fixed_values,
            moving.volume.values,
            torch.from_numpy(index_map(moving.volume, moving_pose, grid)).float(),
        )
        return Example(*(tensor.to(self.device) for tensor in tensors))

    def warped(self, example: Example, prediction: Prediction) -> torch.Tensor:
        """The moving image under the prediction, on the detail grid."""
        linear, offset = example.to_moving[:3, :3], example.to_moving[:3, 3]
        points = torch.addmm(offset, prediction.map_voxels(self._detail_points), linear.T)
        return sample(example.moving, points).reshape(example.fixed.shape)

    def _losses(self, network: nn.Module, examples: list[Example]) -> torch.Tensor:
        with mixed_precision(self.device):
            predictions = network(torch.stack([example.images for example in examples]))
        losses = []
        for example, prediction in zip(examples, predictions, strict=True):
            warped = self.warped(example, prediction)
            losses.append(
                similarity.loss(self.settings.similarity, example.fixed[None], warped[None])
                + regularization(prediction, self.preprocessing.spacing_mm, self.settings)
            )
        return torch.stack(losses)

    @cached_property
    def _detail_points(self) -> torch.Tensor:
        """The detail grid's voxels, as (N, 3) positions on the network's grid."""
        grid = self.scans[0].volume.grid.resized(self.preprocessing.shape)
        points = grid.to_voxel(self.preprocessing.detail_grid(grid).points_mm())
        return torch.from_numpy(points.reshape(-1, 3)).float().to(self.device)

    def _card(self, achievement: Achievement) -> Card:
        cohort, architecture, preprocessing = self.cohort, self.architecture, self.preprocessing
        axes = (2, 1) if preprocessing.is_flat else (2, 1, 0)
        shape = " x ".join(str(preprocessing.shape[axis]) for axis in axes)
        spacing = " x ".join(f"{preprocessing.spacing_mm[axis]:.3g}" for axis in axes)
        head = "with" if architecture.affine_head else "without"
        return Card(
            task="registration",
            network=f"{architecture.name}, width {architecture.width:g}, {head} the affine head",
            data=f"{len(cohort.files)} scans of {cohort.subjects} subjects, without labels",
            grid=f"{shape} voxels of about {spacing} mm, "
            f"starting from the {'headers' if preprocessing.reach else 'centroids'}",
            training=f"{achievement.steps:,} steps in {achievement.seconds / 60:.1f} minutes "
            f"on {self.device.type.upper()}",
            validation=f"{self.settings.similarity} loss {achievement.initial_loss:.4g} before and "
            f"{achievement.loss:.4g} after, on {len(cohort.validation_pairs)} pairs of "
            f"{cohort.validation_subjects} held-out subjects",
            notes=self.settings.notes,
        )
