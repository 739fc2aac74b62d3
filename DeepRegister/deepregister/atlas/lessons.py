"""Draws what each step learns from, and keeps the guesses for unlabelled scans up to date."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np
import torch
from torch import nn

from ..geometry.volume import Pair, Volume
from ..training.precision import mixed_precision
from .cases import Case, Likeness
from .fusion import Vote, fused
from .learner import Learner
from .losses import PairLosses, log_chances, patch_loss
from .segmenter import Segmenter
from .settings import AtlasSettings
from .stages import Lesson, Stage
from .views import Patch, Viewer

BATCH = 2
LABELLED_SHARE = 0.3  # of the draws at least, however few scans have labels
LIKENESS_SHARE = 0.7  # of the rest
MAX_VOTES = 5
CHECKED_PATCHES = 6
GUESSING_FROM = 0.3  # of the stage: by then the network beats the registration
GUESSED_VOXELS = 0.25  # for each voxel trained on


@dataclass(eq=False)
class Lessons:
    settings: AtlasSettings
    viewer: Viewer
    segmenter: Segmenter  # with the averaged weights
    segmentation: Learner
    registration: Learner
    random: np.random.Generator
    _guessing_credit_voxels: float = 0.0
    partners: tuple[nn.Module, nn.Module] = field(init=False)

    def __post_init__(self) -> None:
        self.labelled = self.viewer.labelled
        self.unlabelled = [case for case in self.viewer.cases if not case.outlines]
        self._next_to_guess: Iterator[Case] = cycle(self.unlabelled)
        random = np.random.default_rng(0)
        self._checked = [
            self.viewer.plain_patch(self.labelled[index % len(self.labelled)], random)
            for index in range(CHECKED_PATCHES)
        ]

    def begin(self, stage: Stage) -> None:
        partners = self.registration.averaged, self.segmentation.averaged
        self.partners = copy.deepcopy(partners) if stage.keeps_partners else partners

    def take(self, lesson: Lesson, stage: Stage, done: float) -> torch.Tensor:
        """One step, at the share `done` of its stage. Gives its loss."""
        decay = min(1.0, (1 - done) / 0.8)
        loss = self.loss(lesson)
        if lesson.trains_segmentation:
            self.segmentation.learn(loss, decay * stage.segmentation_rate)
            if self.settings.chosen_method == "self_training" and done > GUESSING_FROM:
                self._guess_on()
        else:
            self.registration.learn(loss, decay * stage.registration_rate)
        return loss.detach()

    def loss(self, lesson: Lesson) -> torch.Tensor:
        viewer, random, losses = self.viewer, self.random, PairLosses(self.settings)
        registration, segmentation = self.registration.network, self.segmentation.network
        if lesson is Lesson.PATCHES:
            patches = [self._draw_patch() for _ in range(BATCH)]
            if self.settings.recipe == "ours":
                return patch_loss(segmentation, patches)
            return losses.supervised(segmentation, patches)
        if lesson is Lesson.SEGMENT_BY_REGISTRATION:
            view = viewer.pair(*self.draw_pair(needs_labels=True), random, close=True)
            return losses.segmentation(self.partners[0], segmentation, view)
        close = lesson is Lesson.REGISTER_BY_SEGMENTATION
        view = viewer.pair(*self.draw_pair(needs_labels=False), random, close)
        return losses.registration(registration, self.partners[1] if close else None, view, random)

    def draw_pair(self, needs_labels: bool) -> tuple[Case, Case]:
        """Of uniform pairs, with one label in 200 scans, 99 % would have none."""
        while True:
            fixed, moving = self._draw(self.unlabelled), self._draw(self.unlabelled)
            if fixed is not moving and (fixed.outlines or moving.outlines or not needs_labels):
                return fixed, moving

    def guess_by_registration(self, case: Case) -> None:
        votes, device = [], self.viewer.device
        fixed = Volume(case.upright.volume.values.to(device), case.upright.grid)
        for atlas in self._atlases():
            assert atlas.outlines
            moving = Volume(atlas.upright.volume.values.to(device), atlas.upright.grid)
            votes.append(Vote.cast(Pair(fixed, moving), case.matrix_to(atlas), atlas.outlines))
            case.likenesses.append(Likeness(atlas, votes[-1].transform))
        case.guess = fused(votes, self.viewer.classes)

    def guess_by_network(self, case: Case) -> None:
        with mixed_precision(self.viewer.device):
            case.guess = self.segmenter.predict(case.upright)

    @torch.no_grad()
    def misfit(self) -> float:
        """One minus the Dice on patches of the labelled scans."""
        overlap, sizes = torch.zeros(2, self.viewer.classes)
        for patch in self._checked:
            assert patch.labels is not None
            found = log_chances(self.segmentation.averaged, [patch])[:, 0].max(0).indices.cpu()
            truth, classes = patch.labels.max(0).indices.cpu(), len(sizes)
            overlap += 2 * found[found == truth].bincount(minlength=classes)
            sizes += torch.cat([found, truth]).bincount(minlength=classes) * patch.outlined
        shown = sizes[1:] > 0
        return 1 - float((overlap[1:] / sizes[1:])[shown].mean().nan_to_num())

    def _atlases(self) -> list[Case]:
        """A few at random, and more until every structure is among them."""
        chosen: list[Case] = []
        seen: set[int] = set()
        for index in self.random.permutation(len(self.labelled)):
            atlas = self.labelled[index]
            assert atlas.outlines
            if len(chosen) < MAX_VOTES or atlas.outlines.classes - seen:
                chosen.append(atlas)
                seen |= atlas.outlines.classes
        return chosen

    def _guess_on(self) -> None:
        self._guessing_credit_voxels += GUESSED_VOXELS * BATCH * np.prod(self.viewer.layout.patch)
        if self.unlabelled and self._guessing_credit_voxels > 0:
            case = next(self._next_to_guess)
            self.guess_by_network(case)
            self._guessing_credit_voxels -= case.upright.grid.voxel_count

    def _draw_patch(self) -> Patch:
        case, likeness = self._draw([case for case in self.unlabelled if case.guess]), None
        if case.likenesses and self.random.random() < LIKENESS_SHARE:
            likeness = case.likenesses[self.random.integers(len(case.likenesses))]
        return self.viewer.patch(case, self.random, likeness)

    def _draw(self, others: list[Case]) -> Case:
        share = max(LABELLED_SHARE, len(self.labelled) / (len(self.labelled) + len(others)))
        group = self.labelled if self.random.random() < share else others
        return group[self.random.integers(len(group))]
