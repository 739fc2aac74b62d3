"""Refines a registration on what the segmentation network finds in the two scans."""

from dataclasses import replace

import numpy as np
import torch

from ..files.paths import PathLike
from ..geometry.volume import Pair, Volume
from ..refinement.recipes import ONE_MODALITY, Recipe
from .segmenter import Segmenter, load_segmenter
from .shares import WHOLE

MAX_CHANNELS = 6
MIN_CERTAINTY = 0.8  # worse labels guide less well than the intensities
INTENSITY_WEIGHT = 0.17


def labelled_pair(model: PathLike, pair: Pair) -> Pair | None:
    """The pair with the network's labels as channels, and faint intensities for all the rest.

    None if either scan is unlike those that the network has learnt from, or it is unsure.
    """
    segmenter = load_segmenter(model, pair.fixed.values.device)
    fixed = _channels(segmenter, pair.fixed)
    moving = fixed and _channels(segmenter, pair.moving)
    return replace(pair, fixed=fixed, moving=moving) if fixed and moving else None


def labelled_recipe(usual: Recipe) -> Recipe:
    """Labels have no noise to smooth away, so the field may be suppler than for intensities."""
    supple = replace(ONE_MODALITY, stiffness="soft").stiffened()
    return replace(supple, similarity="mse", gain=2 * supple.gain, stiffness=usual.stiffness)


def _channels(segmenter: Segmenter, scan: Volume) -> Volume | None:
    shares = segmenter.shares_if_familiar(Volume(scan.values.cpu(), scan.grid), "the image")
    if shares is None or shares.certainty < MIN_CERTAINTY:
        return None
    codes = _codes(segmenter.structures.classes)
    found = codes[:, shares.first.long()].lerp_(
        codes[:, shares.second.long()], shares.doubt / WHOLE
    )
    scan = scan.coarsened(shares.grid.finest_spacing_mm)
    found = Volume(found.to(scan.values.device), shares.grid).on_grid(scan.grid).values
    deviation, mean = torch.std_mean(scan.values)
    return Volume(
        torch.cat([found, (scan.values - mean) * (INTENSITY_WEIGHT / deviation)]), scan.grid
    )


def _codes(classes: int) -> torch.Tensor:
    """A column for each class. Many classes share few channels, as random directions."""
    if classes - 1 <= MAX_CHANNELS:
        return torch.eye(classes)[1:]
    codes = np.random.default_rng(0).normal(size=(MAX_CHANNELS, classes))
    codes *= (np.arange(classes) > 0) / np.linalg.norm(codes, axis=0)
    return torch.tensor(codes, dtype=torch.float32)
