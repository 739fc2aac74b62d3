"""The task of learning to register pairs. Each architecture adds its own loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import nn

from ..networks.architectures import Architecture, Network
from ..networks.card import Card
from ..networks.model import Model
from ..networks.preprocessing import Preprocessing
from .augmentation import random_pose
from .cohort import Cohort, IndexPair
from .loop import Achievement
from .scans import Scan
from .settings import TrainingSettings
from .team import Team


@dataclass(frozen=True, eq=False)
class Draw:
    """A pair, and all the chance in how it is shown. A pose maps the network's grid to a scan."""

    fixed: Scan
    moving: Scan
    fixed_pose: np.ndarray
    moving_pose: np.ndarray
    random: np.random.Generator | None  # its own; None in validation


class Dice(NamedTuple):
    """Means over the validation pairs that have labels."""

    before: float
    after: float
    without_model: float


@dataclass(frozen=True, eq=False)
class RegistrationTask(ABC):
    cohort: Cohort
    scans: list[Scan]
    architecture: Architecture
    preprocessing: Preprocessing
    settings: TrainingSettings
    device: torch.device
    team: Team

    POSE_STRENGTHS = 1.0, 1.0  # of the change that both scans share, and of the moving one's own

    @abstractmethod
    def losses(self, network: nn.Module, draws: Sequence[Draw]) -> torch.Tensor:
        """One for each pair."""

    def dice(self, network: nn.Module) -> Dice | None:
        return None

    def training_loss(self, network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        size = self.settings.batch_size
        draws = [self.draw(self.cohort.draw(random), random) for _ in range(size)]
        return self.losses(network, self.team.share(draws)).mean()

    def validation_loss(self, network: nn.Module) -> float:
        draws = self.team.share(self.validation_draws)
        size = self.settings.batch_size // self.team.size
        total = sum(
            float(self.losses(network, draws[first : first + size]).sum())
            for first in range(0, len(draws), size)
        )
        return self.team.total(total) / len(self.validation_draws)

    def write_model(self, network: nn.Module, achievement: Achievement, path: Path) -> Card:
        dice, settings = self.dice(network), self.settings.for_the_record()
        card, trained = self._card(achievement, dice), cast(Network, network)
        model = Model(self.architecture, trained, self.preprocessing, card, settings)
        replace(model, outdoes_refinement=bool(dice and dice.after > dice.without_model)).write(
            path
        )
        return card

    @cached_property
    def validation_draws(self) -> list[Draw]:
        return [self.draw(pair) for pair in self.cohort.validation_pairs]

    def draw(self, pair: IndexPair, random: np.random.Generator | None = None) -> Draw:
        """With `random`, both scans are moved together, and the moving one once more."""
        fixed, moving = self.scans[pair[0]], self.scans[pair[1]]
        fixed_pose, moving_pose = np.eye(4), self.preprocessing.start(fixed.mass, moving.mass)
        if random and self.settings.augment:
            grid = fixed.volume.grid.resized(self.preprocessing.shape)
            fixed_pose, own = (random_pose(grid, random, each) for each in self.POSE_STRENGTHS)
            moving_pose = moving_pose @ fixed_pose @ own
        return Draw(fixed, moving, fixed_pose, moving_pose, random and random.spawn(1)[0])

    def _card(self, achievement: Achievement, dice: Dice | None) -> Card:
        cohort, architecture, preprocessing = self.cohort, self.architecture, self.preprocessing
        axes = (2, 1) if preprocessing.is_flat else (2, 1, 0)
        shape = " x ".join(str(preprocessing.shape[axis]) for axis in axes)
        spacing = " x ".join(f"{preprocessing.spacing_mm[axis]:.3g}" for axis in axes)
        patches = ""
        if patch_shape := preprocessing.patch_shape:
            patches = f", learnt in patches of {' x '.join(str(patch_shape[a]) for a in axes)}"
        head = "with" if architecture.affine_head else "without"
        labelled = sum(scan.labels is not None for scan in self.scans)
        labels = f"{labelled} of them with labels" if labelled else "without labels"
        team = f", in {self.team.size} processes" * (self.team.size > 1)
        overlap = "; Dice {:.3f} before and {:.3f} after, or {:.3f} with no model"
        return Card(
            task="registration",
            network=f"{architecture.name}, width {architecture.width:g}, {head} the affine head",
            data=f"{len(cohort.files)} scans of {cohort.subjects} subjects, {labels}",
            grid=f"{shape} voxels of about {spacing} mm{patches}, "
            f"starting from the {'headers' if preprocessing.reach else 'centroids'}",
            training=achievement.effort(self.device) + team,
            validation=f"{self.settings.similarity} loss {achievement.initial_loss:.4g} before and "
            f"{achievement.loss:.4g} after, on {len(cohort.validation_pairs)} pairs of "
            f"{cohort.validation_subjects} held-out subjects"
            + (overlap.format(*dice) if dice else ""),
            notes=self.settings.notes,
        )
