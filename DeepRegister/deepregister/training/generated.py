"""Pairs of generated images with a known deformation: shapes and contrasts of no anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from scipy.special import expit

from ..geometry.grid import Grid, affine_matrix
from ..geometry.volume import Pair, Volume
from ..primitives import blur, resize, spatial_gradient, warp

NOISE_SIZE = 128
NOISE_SIGMA_VOXELS = 2.0
TONES = 512  # entries of a table from noise, -4 to 4, to intensity
CUBE = (36, 36, 36)
SLAB = (10, 52, 52)
LAYER_SIZES_MM = ((1.5, 6), (1, 2.5), (0.7, 1.6))  # of organs, their parts, and texture
UNLIKE_SHARES = (0.3, 1.0, 2.0)  # the finer the shapes, the less of them two people share
WAVE_SIZES_MM = (12, 6, 3, 1.8)  # of the deformation; only two people differ by the last
LEAST_SLOPE = 0.01  # of intensity by voxel
PAINT_GAIN = 2.0  # of the painted channel among the outlines

Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Example:
    pair: Pair
    field: torch.Tensor  # moving(p + field(p)) shows what fixed(p) shows; in voxels
    # Of the fixed and the moving image: three channels whose level sets are the shapes' outlines.
    # Their differences are about the distances between those outlines.
    outlines_mm: tuple[torch.Tensor, torch.Tensor]

    def to(self, device: torch.device) -> "Example":
        scans = self.pair.fixed, self.pair.moving
        pair = Pair(*(Volume(scan.values.to(device), scan.grid) for scan in scans))
        fixed, moving = (each.to(device) for each in self.outlines_mm)
        return Example(pair, self.field.to(device), (fixed, moving))


class Generator:
    """Everything is cut from one block of smooth noise, at random places, turns and scales."""

    def __init__(self, seed: int) -> None:
        shape = (1, NOISE_SIZE, NOISE_SIZE, NOISE_SIZE)
        self._white = torch.from_numpy(np.random.default_rng(seed).normal(size=shape)).float()
        smooth = blur(self._white, NOISE_SIGMA_VOXELS)
        self._noise = smooth / smooth[:, 8:-8, 8:-8, 8:-8].std()

    def example(self, random: Random) -> Example:
        if random.random() < 0.25:
            grid = Grid.axis_aligned(SLAB, (_log_uniform(random, 2, 8), 1, 1))
        else:
            grid = Grid.axis_aligned(CUBE, (random.uniform(1, 1.3), 1, 1))
        two_people, two_modalities = random.random() < 0.5, random.random() < 0.2
        sizes_mm = [_log_uniform(random, *limits) for limits in LAYER_SIZES_MM]
        cuts = [_cut(grid, size_mm, random) for size_mm in sizes_mm]
        still = [warp(self._noise, cut, grid.shape) for cut in cuts]
        field = self._field(grid, still[0], two_people, random)
        moved = [warp(self._noise, cut, grid.shape, field) for cut in cuts]
        if two_people:
            shares = _log_uniform(random, 0.1, 1.0) * np.array(UNLIKE_SHARES)
            for layer, size_mm, share in zip(moved, sizes_mm, shares.tolist(), strict=True):
                layer.add_(self._smooth(grid, min(size_mm, 3), random), alpha=share)
                layer /= (1 + share**2) ** 0.5

        layout, tones, other_tones = random.integers(2**32, size=3).tolist()
        noise, bias = _log_uniform(random, 0.003, 0.06), _log_uniform(random, 0.01, 0.15)
        volumes, outlines_mm = [], []
        for layers in (moved, still):
            image = _painted(layers, sizes_mm, layout, tones, random)
            outlines_mm.append(torch.cat([layers[0] * sizes_mm[0], layers[1] * sizes_mm[1], image]))
            if two_modalities and layers is still:
                image = _painted(layers, sizes_mm, layout, other_tones, random)
            volumes.append(self._scanned(Volume(image, grid), noise, bias, random))
        fixed_mm, moving_mm = outlines_mm
        slope = float(fixed_mm[2].diff().abs().mean()) + LEAST_SLOPE
        for each in outlines_mm:
            each[2] *= PAINT_GAIN / slope
        return Example(Pair(*volumes), field, (fixed_mm, moving_mm))

    def _smooth(self, grid: Grid, size_mm: float, random: Random) -> torch.Tensor:
        return warp(self._noise, _cut(grid, size_mm, random), grid.shape)

    def _field(
        self, grid: Grid, organs: torch.Tensor, two_people: bool, random: Random
    ) -> torch.Tensor:
        half = grid.resized(np.maximum(np.array(grid.shape) // 2, SLAB[0]))
        if two_people:
            strain, roughness = random.uniform(0.12, 0.3), random.uniform(0.7, 1.3)
        else:
            strain, roughness = _log_uniform(random, 0.04, 0.4), random.uniform(0, 0.8)
        field_mm = torch.from_numpy(random.normal(0, 4 * strain, (3, 1, 1, 1))).float()
        for octave, size_mm in enumerate(WAVE_SIZES_MM[: 3 + two_people]):
            waves = torch.cat([self._smooth(half, size_mm, random) for _ in range(3)])
            slope = strain * random.uniform(0.2, 0.6) * roughness ** (octave / 2)
            field_mm = field_mm + waves * (slope * size_mm)
        inside = torch.sigmoid(4 * (resize(organs, half.shape) - random.normal(0, 0.7)))
        if random.random() < 0.25:  # one organ slides past the others
            field_mm *= blur(inside, 0.6)
        if random.random() < 0.4:  # it swells or shrinks
            sigma_mm = random.uniform(2.5, 6)
            inwards = spatial_gradient(blur(inside, sigma_mm / half.spacing_mm))[0]
            field_mm += inwards / spacing_column(half) * (sigma_mm**2 * random.uniform(-2, 2))
        return resize(field_mm / spacing_column(grid), grid.shape, cubic=True)

    def _scanned(self, volume: Volume, noise: float, bias: float, random: Random) -> Volume:
        grid = volume.grid
        gains = torch.from_numpy(random.normal(1, bias, (1, 2, 3, 3))).float()
        corner = random.integers(NOISE_SIZE - np.array(grid.shape))
        grain = self._white[(slice(None), *map(slice, corner, corner + grid.shape))]
        image = (volume.values * resize(gains, grid.shape)).add_(grain, alpha=noise)
        return Volume(blur(image, random.uniform(0.3, 0.6) / grid.spacing_mm), grid)


def spacing_column(grid: Grid) -> torch.Tensor:
    """The factor from a field in voxels to one in millimetres."""
    return torch.tensor(grid.spacing_mm, dtype=torch.float32).view(3, 1, 1, 1)


def _log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _cut(grid: Grid, size_mm: float, random: Random) -> np.ndarray:
    """From the grid's indices to the noise's, for blobs of about that radius."""
    turn = Rotation.from_quat(random.normal(size=4)).as_matrix()
    stretch = np.exp(np.abs(random.normal(0, 0.5, 3)))
    linear = (turn * grid.spacing_mm) * NOISE_SIGMA_VOXELS / size_mm / stretch[:, None]
    half = np.array(grid.shape) / 2
    slack = (NOISE_SIZE / 2 - 4 - np.abs(linear) @ half).clip(min=0)
    return affine_matrix(linear, NOISE_SIZE / 2 + random.uniform(-slack, slack) - linear @ half)


def _painted(
    layers: Sequence[torch.Tensor],
    sizes_mm: Sequence[float],
    layout_seed: int,
    tone_seed: int,
    own: Random,
) -> torch.Tensor:
    """Bands of the coarsest layer are organs and their walls; the finer ones give them texture.

    Both images of a pair have one `layout_seed`, and within one modality one `tone_seed`.
    """
    layout, tones = np.random.default_rng(layout_seed), np.random.default_rng(tone_seed)
    levels = np.linspace(-4, 4, TONES, dtype=np.float32)
    entries = [((layer + 4) * (TONES / 8)).clamp_(0, TONES - 1).int().numpy() for layer in layers]

    def soft_edges(size_mm: float, most: int) -> np.ndarray:
        edges = np.sort(layout.normal(0, 1, layout.integers(1, most + 1)))
        return expit((levels[:, None] - edges) * size_mm * layout.uniform(4, 10))

    def table(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (values[0] + edges @ np.diff(values)).astype(np.float32)

    organs = soft_edges(sizes_mm[0], 5)
    count = organs.shape[1] + 1
    filled = layout.random(count) > 0.12  # the rest is air
    brightness = (tones.random(count) + own.normal(0, 0.03, count)) * filled
    image = table(organs, brightness).take(entries[0])
    for entry, size_mm, strength in zip(entries[1:], sizes_mm[1:], (0.6, 0.35), strict=True):
        edges = soft_edges(size_mm, 3)
        texture = table(edges, tones.normal(0, 1, edges.shape[1] + 1))
        texture += tones.normal(0, 0.3) * levels
        texture -= texture[TONES // 2]
        texture /= max(np.ptp(texture[TONES // 4 : -TONES // 4]), 1)
        amounts = strength * layout.random(count) ** 2 * filled
        image += table(organs, amounts).take(entries[0]) * texture.take(entry)
    return torch.from_numpy(image).abs_().clamp_(max=1.2)
