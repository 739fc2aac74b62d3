"""The losses of DeepAtlas, and the one for single patches. Labels are (classes, N) shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import nn

from ..networks.gradients import sampled
from ..networks.pyramid import PyramidPrediction
from ..training.losses import mismatch
from ..training.precision import mixed_precision
from .augmentation import mapped, voxels
from .settings import AtlasSettings
from .views import PairView, Patch, within

MAX_WARPED_CLASSES = 8  # a step draws this many, so that its cost does not grow with the classes


def dice_loss(first: torch.Tensor, second: torch.Tensor, smoothing: float = 1e-6) -> torch.Tensor:
    """The soft multi-class loss: one minus the mean Dice."""
    overlap, sizes = (first * second).sum(1), first.sum(1) + second.sum(1)
    return 1 - ((2 * overlap + smoothing) / (sizes + smoothing)).mean()


def bending_energy(moves_voxels: torch.Tensor, steps_voxels: Sequence[int]) -> torch.Tensor:
    """The mean over voxels of the squared Frobenius norms of the three components' Hessians."""
    energy = moves_voxels.new_zeros(())
    for a, b in combinations_with_replacement(range(3), 2):
        second = moves_voxels.diff(dim=a + 1).diff(dim=b + 1)
        if second.numel():
            entries = (1 if a == b else 2) / (steps_voxels[a] * steps_voxels[b]) ** 2
            energy = energy + 3 * entries * second.square().mean()
    return energy


def log_chances(network: nn.Module, patches: Sequence[Patch]) -> torch.Tensor:
    """Of shape (classes, patches, N)."""
    images = torch.stack([patch.image for patch in patches])
    with mixed_precision(images.device):
        logits = network(images, torch.stack([patch.places for patch in patches]))
    return logits.flatten(1, 3).permute(2, 0, 1).contiguous().log_softmax(0)


def patch_loss(network: nn.Module, patches: Sequence[Patch]) -> torch.Tensor:
    """Cross-entropy, and Dice over the structures that the patches show."""
    logs = log_chances(network, patches)
    chances = logs.exp()
    truth = torch.stack([completed(each, chances[:, n]) for n, each in enumerate(patches)], dim=1)
    logs, chances, truth = (each.flatten(1) for each in (logs, chances, truth))
    # Without the squares, Dice would reward growing a structure wherever its labels are soft.
    found, wanted = chances[1:], truth[1:]
    misses = (found - wanted).square().sum(1) / ((found.square() + wanted.square()).sum(1) + 1)
    shown = wanted.sum(1) >= 1
    return (misses * shown).sum() / shown.sum().clamp(min=1) - (logs * truth).sum() / truth.shape[1]


def completed(patch: Patch, chances: torch.Tensor) -> torch.Tensor:
    """The labels, with their background left to the network where a structure was not outlined."""
    assert patch.labels is not None
    if patch.outlined.all():
        return patch.labels
    is_open = ~patch.outlined
    is_open[0] = True
    open_shares = (chances.detach() + 1e-12) * is_open.to(chances.device)[:, None]
    labels = patch.labels + patch.labels[0] * open_shares / open_shares.sum(0)
    labels[0] -= patch.labels[0]
    return labels


@dataclass(frozen=True, eq=False)
class Warp:
    """Where the registration network finds each voxel of the fixed patch in the moving one."""

    points: torch.Tensor
    known: torch.Tensor  # 1 where that is within the moving patch
    bending: torch.Tensor
    shape: torch.Size

    @classmethod
    def predicted(cls, network: nn.Module, view: PairView) -> "Warp":
        with mixed_precision(view.images.device):
            (prediction,) = network(view.images[None])
        return cls._of(prediction, view)

    @classmethod
    def _of(cls, prediction: PyramidPrediction, view: PairView) -> "Warp":
        lattice, (_, depth, height, width) = prediction.flows[0].lattice, view.fixed.image.shape
        moves = (prediction.map_voxels(lattice.points) - lattice.points).T.reshape(
            3, *lattice.shape
        )
        points = mapped(view.to_images, voxels((depth, height, width), moves.device))
        points = points + sampled(moves, points / lattice.scale).T
        points = mapped(np.linalg.inv(view.to_images), points)
        shape = view.fixed.image.shape[1:]
        return cls(
            points, within(points, shape).float(), bending_energy(moves, lattice.stride), shape
        )

    def carried(self, values: torch.Tensor) -> torch.Tensor:
        return sampled(values.reshape(-1, *self.shape), self.points)


@dataclass(frozen=True)
class PairLosses:
    settings: AtlasSettings

    def registration(
        self,
        registration: nn.Module,
        segmentation: nn.Module | None,
        view: PairView,
        random: np.random.Generator,
    ) -> torch.Tensor:
        """`segmentation` supplies missing labels; without it, only given ones count."""
        settings, fixed, moving = self.settings, view.fixed, view.moving
        warp = Warp.predicted(registration, view)
        warped = warp.carried(moving.image).view(fixed.image.shape)
        with torch.no_grad():
            weight = fixed.inside * (warp.known * warp.carried(moving.inside.float())).view(
                warped.shape
            )
            target, source = (_labels_of(patch, segmentation) for patch in (fixed, moving))
        similarity = "ncc" if settings.recipe == "published" else "local_ncc"
        loss = (
            mismatch(similarity, fixed.image, warped, weight)
            + settings.bending_weight * warp.bending
        )
        if target is None or source is None:
            return loss
        classes = _common_classes(view)
        if len(classes) > MAX_WARPED_CLASSES:
            classes = classes[random.permutation(len(classes))[:MAX_WARPED_CLASSES]]
        overlap = dice_loss(
            target[classes] * warp.known, warp.carried(source[classes]) * warp.known
        )
        return loss + settings.anatomy_weight * overlap

    def supervised(self, segmentation: nn.Module, patches: Sequence[Patch]) -> torch.Tensor:
        chances = log_chances(segmentation, patches).exp().unbind(1)
        losses = [
            dice_loss(own, completed(patch, own))
            for patch, own in zip(patches, chances, strict=True)
        ]
        return torch.stack(losses).mean()

    def segmentation(
        self, registration: nn.Module, segmentation: nn.Module, view: PairView
    ) -> torch.Tensor:
        """λa·La + λsp·Lsp, in the paper's four cases."""
        fixed, moving = view.fixed, view.moving
        if fixed.labels is None and moving.labels is None:
            return view.images.new_zeros(())
        with torch.no_grad():
            warp = Warp.predicted(registration, view)
        if fixed.labels is not None and moving.labels is not None:
            (of_moving,) = log_chances(segmentation, [moving]).exp().unbind(1)
            supervised = dice_loss(of_moving, completed(moving, of_moving))
            target, source = fixed.labels, moving.labels
        else:
            of_fixed, of_moving = log_chances(segmentation, [fixed, moving]).exp().unbind(1)
            if moving.labels is not None:
                target, source = of_fixed, completed(moving, of_moving)
                supervised = dice_loss(of_moving, source)
            else:
                target, source = completed(fixed, of_fixed), of_moving
                supervised = dice_loss(of_fixed, target)
        anatomy = dice_loss(target * warp.known, warp.carried(source) * warp.known)
        return self.settings.anatomy_weight * anatomy + self.settings.supervised_weight * supervised


def _labels_of(patch: Patch, segmentation: nn.Module | None) -> torch.Tensor | None:
    if patch.labels is None and segmentation is not None:
        return log_chances(segmentation, [patch])[:, 0].exp()
    return patch.labels


def _common_classes(view: PairView) -> np.ndarray:
    """The background differs between scans that were not outlined alike."""
    common = (view.fixed.outlined & view.moving.outlined).numpy()
    common[0] = torch.equal(view.fixed.outlined, view.moving.outlined)
    return np.flatnonzero(common) if common.any() else np.zeros(1, int)
