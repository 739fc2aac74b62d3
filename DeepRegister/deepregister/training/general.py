"""The task of learning to match generated images, which gives the bundled model."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import nn

from ..geometry.grid import Grid
from ..networks.architectures import Architecture
from ..networks.card import Card
from ..networks.flows import Lattice
from ..networks.gradients import sampled
from ..networks.model import Model
from ..networks.preprocessing import Preprocessing
from ..networks.recurrent import RecurrentNetwork
from ..refinement.levels import regridded
from .generated import CUBE, Example, Generator, spacing_column
from .loop import Achievement
from .planning import OUT_OF_SIGHT_RADII
from .precision import mixed_precision
from .settings import GeneralSettings

LEARNING_RATE = 2e-3
MUON_GAIN = 3.0
HALVING_STEPS = 4000
EPOCH_STEPS = 1000
VALIDATION_PAIRS = 96
STOPS = ((4.0, 1), (2.0, 2))  # the spacing of each level, and the passes there
PASS_WEIGHTS = (0.25, 0.25, 0.5)
OUTLINE_WEIGHT = 40.0
MAX_COUNTED_SPACING_MM = 4.0  # what happens between very thick slices cannot be seen
SOFTENING_MM = 0.1


@dataclass(frozen=True, eq=False)
class GeneralTask:
    settings: GeneralSettings
    device: torch.device

    @property
    def architecture(self) -> Architecture:
        return Architecture("recurrent", self.settings.width, affine_head=False)

    def training_loss(self, network: nn.Module, random: np.random.Generator) -> torch.Tensor:
        return self._loss(network, self._generator.example(random))

    def validation_loss(self, network: nn.Module) -> float:
        return float(np.mean([float(self._loss(network, each)) for each in self._validation]))

    def write_model(self, network: nn.Module, achievement: Achievement, path: Path) -> Card:
        card = Card(
            task="registration",
            network=f"recurrent, width {self.settings.width:g}",
            data="generated shapes and contrasts; no scans and no labels",
            grid="any size and spacing, 2D or 3D",
            training=achievement.effort(self.device),
            validation=f"loss {achievement.initial_loss:.4g} before and {achievement.loss:.4g} "
            f"after, on {VALIDATION_PAIRS} generated pairs",
            notes=self.settings.notes,
        )
        preprocessing = Preprocessing(CUBE, CUBE, (1.0, 1.0, 1.0), OUT_OF_SIGHT_RADII)
        trained = cast(RecurrentNetwork, network)
        Model(self.architecture, trained, preprocessing, card, asdict(self.settings)).write(path)
        return card

    @cached_property
    def _generator(self) -> Generator:
        return Generator(self.settings.seed)

    @cached_property
    def _validation(self) -> list[Example]:
        generator, random = Generator(self.settings.seed + 1), np.random.default_rng(0)
        return [generator.example(random) for _ in range(VALIDATION_PAIRS)]

    def _loss(self, network: nn.Module, example: Example) -> torch.Tensor:
        """After each pass, the distance from the true deformation, and between the outlines."""
        example = example.to(self.device)
        image_grid = example.pair.fixed.grid
        stops = [(image_grid.coarsened(spacing_mm, 4), passes) for spacing_mm, passes in STOPS]
        start = torch.zeros(3, *stops[0][0].shape, device=self.device)
        with mixed_precision(self.device):
            fields = [
                *cast(RecurrentNetwork, network).fields(example.pair, np.eye(4), stops, start)
            ]
        loss = torch.zeros((), device=self.device)
        for (grid, field), weight in zip(fields, PASS_WEIGHTS, strict=True):
            truth = regridded(example.field, image_grid, grid)
            apart_mm = OUTLINE_WEIGHT * _outline_distance_mm(example, grid, field)
            loss = loss + weight * (_mean_length_mm(field - truth, grid) + apart_mm) / 2
        return loss / _mean_length_mm(truth, grid).sqrt()  # large motions must not drown the rest


def _mean_length_mm(field: torch.Tensor, grid: Grid) -> torch.Tensor:
    field_mm = field * spacing_column(grid).clamp(max=MAX_COUNTED_SPACING_MM).to(field.device)
    return (field_mm.square().sum(0) + SOFTENING_MM**2).sqrt().mean()


def _outline_distance_mm(example: Example, grid: Grid, field: torch.Tensor) -> torch.Tensor:
    fixed, moving = example.outlines_mm
    shape = field.new_tensor(fixed.shape[1:])
    scale = shape / field.new_tensor(grid.shape)
    points = (Lattice(grid.shape, (1, 1, 1), field.device).points + 0.5) * scale - 0.5
    moved = points + field.flatten(1).T * scale
    inside = ((moved > 0) & (moved < shape - 1)).all(1)
    differences = sampled(moving, moved) - sampled(fixed, points)
    distances_mm = (differences.square() + SOFTENING_MM**2).sqrt().mean(0)
    return (distances_mm * inside).sum() / inside.sum().clamp(min=1)
