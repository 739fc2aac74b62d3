"""Chooses the network and its preprocessing from the scans, the device, its memory and the time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..errors import InputError
from ..geometry.grid import Grid, Shape, as_shape
from ..geometry.transform import Transform
from ..networks.architectures import Architecture
from ..networks.preprocessing import MIN_SIZE, Preprocessing, seen_on
from .losses import mismatch
from .memory import Memory
from .scans import Scan
from .settings import TrainingSettings

ANCHOR_MINUTES = 15.0  # on two CPU cores
CUDA_SPEEDUP = 250  # assumed, not measured
MAX_GPU_BATCH = 4
MAX_LEVELS = 5
COARSEST_SIZE = 8
MIN_PATCH_STEPS = 2  # of the coarsest level
HEADERS_SUFFICE_RADII = 0.5
OUT_OF_SIGHT_RADII = 1.5
UNLIMITED_STEPS = 10**9


@dataclass(frozen=True)
class Recipe:
    """What differs between the architectures. The first four stand in for settings left open."""

    similarity: str
    learning_rate: float
    steps: int
    batch_size: int
    epoch_steps: int  # from one validation to the next
    halving_steps: float  # the rate is divided by 1 + step / this
    anchor_voxels: int  # in the network's grid, for the anchor's budget
    detail: int  # the loss looks this much closer than the network, where the scans allow
    oversampling: float
    step_bytes: tuple[int, int]  # for each voxel of each pair: at any width, and per unit of width
    muon_gain: float = 0.0  # see TrainingState


RECIPES = {
    "published": Recipe("local_ncc", 1e-3, 30_000, 2, 100, math.inf, 2500, 2, 3.0, (8000, 8000)),
    "pyramid": Recipe(
        "combined", 2e-3, UNLIMITED_STEPS, 1, 250, 5000, 70_000, 1, 1.25, (800, 400), 2.0
    ),
}


def completed(settings: TrainingSettings) -> TrainingSettings:
    """The settings with the architecture's own in place of those left open, but for the sizes."""
    recipe = RECIPES[settings.architecture]
    return replace(
        settings,
        similarity=recipe.similarity if settings.similarity == "auto" else settings.similarity,
        learning_rate=settings.learning_rate or recipe.learning_rate,
        steps=settings.steps or recipe.steps,
    )


@dataclass(frozen=True)
class Planner:
    """A step costs about width² times voxels. They grow with the budget only so far that the
    number of steps, which matters most, does not fall."""

    settings: TrainingSettings
    device: torch.device
    memory: Memory
    processes: int = 1

    @property
    def width(self) -> float:
        if self.settings.width or self.settings.architecture == "pyramid":
            return self.settings.width or 1.0
        return min(max(round(2 * self._budget**0.25), 1), 8) / 8

    def plan(
        self, grids: Sequence[Grid], scan_count: int
    ) -> tuple[Architecture, Preprocessing, int]:
        """The network, its preprocessing and the batch size, for fixed images like `grids`."""
        settings, recipe = self.settings, RECIPES[self.settings.architecture]
        native = as_shape(np.median([grid.shape for grid in grids], axis=0).round())
        extent_mm = np.median([grid.extent_mm for grid in grids], axis=0)
        typical = Grid.axis_aligned(native, extent_mm / native)
        own_pairs = -(-(settings.batch_size or recipe.batch_size) // self.processes)

        def layout(spacing_mm: float) -> tuple[Grid, list[Shape]]:
            grid = typical.coarsened(spacing_mm, MIN_SIZE)
            return in_levels(grid) if settings.architecture == "pyramid" else (grid, [])

        def fits(grid: Grid, pairs: int) -> bool:
            kept = typical.coarsened(grid.finest_spacing_mm / recipe.oversampling)
            scans_bytes = scan_count * kept.voxel_count * (6 if settings.reads_labels else 4)
            voxel_bytes = recipe.step_bytes[0] + recipe.step_bytes[1] * self.width
            return self.memory.holds(scans_bytes, pairs * grid.voxel_count * voxel_bytes)

        max_voxels = max(1000, recipe.anchor_voxels * self._budget**0.5)
        spacing_mm = settings.spacing_mm or typical.spacing_mm.min()
        while not settings.spacing_mm and layout(spacing_mm)[0].voxel_count > max_voxels:
            spacing_mm *= 1.01

        def patch(spacing_mm: float) -> Grid:
            """The most of the grid that fits a step. Only a pyramid can do with a part."""
            grid, strides = layout(spacing_mm)
            while strides and not fits(grid, own_pairs) and (less := _shorter(grid, strides)):
                grid = less
            return grid

        while not fits(patch(spacing_mm), own_pairs):
            spacing_mm *= 1.01
            if spacing_mm > extent_mm.max():
                raise InputError("no grid fits the memory here; lower batch_size or width")
        if 0 < settings.spacing_mm < spacing_mm:
            raise InputError(
                f"spacing_mm {settings.spacing_mm:g} needs more memory than there is here; "
                f"{1.01 * spacing_mm:.3g} fits, and 0 chooses for you"
            )
        (grid, strides), seen = layout(spacing_mm), patch(spacing_mm)
        if strides and self.device.type == "cuda":
            while own_pairs < MAX_GPU_BATCH and fits(seen, own_pairs + 1):
                own_pairs += 1

        detail_shape = np.maximum(
            np.minimum(recipe.detail * np.array(grid.shape), native), grid.shape
        )
        depth_mm, height_mm, width_mm = grid.spacing_mm.tolist()
        return (
            Architecture(settings.architecture, self.width, settings.affine_head, strides),
            Preprocessing(
                grid.shape,
                as_shape(detail_shape),
                (depth_mm, height_mm, width_mm),
                OUT_OF_SIGHT_RADII,
                recipe.oversampling,
                None if seen.shape == grid.shape else seen.shape,
            ),
            settings.batch_size or own_pairs * self.processes,
        )

    @property
    def _budget(self) -> float:
        speed = CUDA_SPEEDUP if self.device.type == "cuda" else 1
        return self.settings.minutes / ANCHOR_MINUTES * speed


def in_levels(grid: Grid) -> tuple[Grid, list[Shape]]:
    """The strides of a pyramid, and the nearest grid whose ends lie on all of its lattices.

    Each level halves the finest axes, so thick slices wait until the others have caught up.
    """
    sizes, spacing_mm = np.array(grid.shape), grid.spacing_mm.copy()
    strides: list[Shape] = []
    while not strides or (sizes.max() > COARSEST_SIZE and len(strides) < MAX_LEVELS):
        long = sizes > MIN_SIZE
        stride = 1 + (long & (spacing_mm < 1.5 * spacing_mm.min(where=long, initial=np.inf)))
        strides.append(as_shape(stride))
        sizes, spacing_mm = -(-sizes // stride), spacing_mm * stride
    whole = np.prod(strides, axis=0)
    return grid.resized(np.round((np.array(grid.shape) - 1) / whole) * whole + 1), strides


def _shorter(grid: Grid, strides: Sequence[Shape]) -> Grid | None:
    """One coarsest step less along the longest axis that can spare it."""
    whole, shape = np.prod(strides, axis=0), np.array(grid.shape)
    spare = shape - whole > MIN_PATCH_STEPS * whole
    if not spare.any():
        return None
    axis = np.argmax(grid.extent_mm * spare)
    shape[axis] -= whole[axis]
    return grid.region((0, 0, 0), shape)


def plan_reach(
    pairs: Sequence[tuple[Scan, Scan]], preprocessing: Preprocessing, name: str
) -> float:
    """0 where every pair is to start from its centroids.

    That is where the headers often put scans apart or, for a pyramid, where they match worse.
    """
    distances_radii = [fixed.mass.distance_radii(moving.mass) for fixed, moving in pairs]
    if np.quantile(distances_radii, 0.9) >= HEADERS_SUFFICE_RADII:
        return 0.0

    def cost(reach: float) -> float:
        total = 0.0
        for fixed, moving in pairs:
            grid = fixed.volume.grid.resized(np.minimum(preprocessing.shape, 16))
            start = replace(preprocessing, reach=reach).start(fixed.mass, moving.mass)
            target = seen_on(grid, fixed.volume, Transform())
            source = seen_on(grid, moving.volume, Transform.from_matrix(start), fill=None)
            total += float(mismatch("ncc", target, source))
        return total

    return min(OUT_OF_SIGHT_RADII, 0.0, key=cost) if name == "pyramid" else OUT_OF_SIGHT_RADII
