"""One small network that is applied again and again, from coarse to fine.

It sees a few voxels of the two images under the deformation so far, and answers with a step. All
levels share its weights, so it learns from small images and registers any size and spacing.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Grid
from ..geometry.transform import Affine, DisplacementField, Transform
from ..geometry.volume import Pair
from ..primitives import blur, warp
from ..refinement.extent import cropped_to_overlap
from ..refinement.levels import MIN_AXIS_VOXELS, plan_levels, regridded
from .flows import Lattice
from .gradients import sampled
from .layers import LEAK, Convolution, in_full_precision, zeroed

WIDTH = 16
DILATIONS = (1, 2)
CONTRAST_FLOOR = 1e-3  # a squared filter response; fainter texture is not amplified further
REACH_STEPS = 1.5  # how far one pass can move a point, in its level's steps
STEP_GAIN = 0.3
ROUGHNESS_GAIN = 8.0
MAX_LOG_ASPECT = 1.5
PASSES = (1, 2, 3)  # on the finest level, on the next, and on each coarser one
COARSEST_LENGTH_STEPS = 7
FAST_POINTS = 50_000

Stop = tuple[Grid, int]  # a level's lattice, and the number of passes there


class Spread(Convolution):
    """A convolution on (depth, height, width, channels)."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(features[None].movedim(-1, 1))[0].movedim(0, -1)


class Gate(nn.Linear):
    """Starts open."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        nn.init.ones_(self.bias)


class Filters(nn.Module):
    """Describes each 2³ voxels by their brightness, and by their pattern whatever its contrast."""

    def __init__(self, width: int) -> None:
        super().__init__()
        smooth = blur(torch.randn(width - 1, 4, 4, 4), 0.8)
        self.weight = nn.Parameter(functional.normalize(smooth.flatten(1)))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        patterns = self.weight - self.weight.mean(1, keepdim=True)
        kernels = functional.pad(patterns, (0, 0, 0, 1), value=1 / 64).view(-1, 1, 4, 4, 4)
        padded = functional.pad(image, (1, 1) * 3, mode="replicate")[None]
        responses = functional.conv3d(padded, kernels, stride=2)[0].movedim(0, -1).contiguous()
        pattern, brightness = responses[..., :-1], responses[..., -1:]
        scale = (pattern.square().mean(-1, keepdim=True) + CONTRAST_FLOOR).rsqrt()
        return torch.cat([pattern * scale, 4 * brightness - 1], -1)


class GatedBlock(nn.Module):
    """Spreads the evidence of motion to the neighbours, as far as the context trusts it."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.unrest = nn.Linear(width, width, bias=False)
        self.context = Spread(width, width, dilation, bias=True)
        self.gate = Gate(width)
        self.motion = Spread(width, width, dilation)

    def forward(
        self, motion: torch.Tensor, context: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        news = self.context(context + self.unrest(motion.abs()))
        context = context + functional.leaky_relu_(news, LEAK)
        return motion + self.motion(motion * self.gate(context)), context


class Stepper(nn.Module):
    """From two feature volumes to a step.

    Swapping the images and negating the roughness negates `motion` and leaves `context` as it is.
    So neither image is favoured, and equal ones stay exactly where they are.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.opposed = nn.Linear(width, 2 * width, bias=False)
        self.shared = nn.Linear(width, 2 * width)
        self.evidence = nn.Linear(2 * width, width, bias=False)
        self.roughness = nn.Linear(3, width, bias=False)
        self.opposed_size = nn.Linear(2 * width, width)
        self.shared_size = nn.Linear(2 * width, width, bias=False)
        self.aspect = nn.Linear(3, width, bias=False)
        self.blocks = nn.ModuleList(GatedBlock(width, dilation) for dilation in DILATIONS)
        self.gate = Gate(width)
        self.head = zeroed(Spread(width, 3))

    def forward(
        self,
        fixed: torch.Tensor,
        moving: torch.Tensor,
        weight: torch.Tensor,
        roughness: torch.Tensor,
        log_aspect: torch.Tensor,
    ) -> torch.Tensor:
        opposed, shared = self.opposed(fixed - moving), self.shared(fixed + moving)
        weight = weight.to(opposed.dtype).movedim(0, -1)
        motion = self.evidence(opposed * shared) * weight
        motion = motion + self.roughness(roughness.movedim(0, -1).contiguous())
        context = (self.opposed_size(opposed.abs()) + self.shared_size(shared.abs())) * weight
        del opposed, shared
        context = functional.leaky_relu_(context + self.aspect(log_aspect), LEAK)
        for block in self.blocks:
            motion, context = block(motion, context)
        step = self.head(motion * self.gate(context)).float().movedim(-1, 0).contiguous()
        return REACH_STEPS * torch.tanh(step * (STEP_GAIN / REACH_STEPS))


class RecurrentNetwork(nn.Module):
    def __init__(self, width: float) -> None:
        super().__init__()
        channels = max(4, round(width * WIDTH))
        self.filters = Filters(channels)
        self.stepper = Stepper(channels)

    def register(self, pair: Pair, transform: Transform) -> Transform:
        """A better transform: a field, and then the linear part of `transform`."""
        pair = cropped_to_overlap(pair, transform.matrix)
        stops = _plan_stops(pair)
        start = transform.residual_field(stops[0][0]).vectors_voxels.to(pair.fixed.values.device)
        ((grid, field),) = deque(self.fields(pair, transform.matrix, stops, start), maxlen=1)
        return Transform((DisplacementField.from_voxels(field, grid), Affine(transform.matrix)))

    def fields(
        self, pair: Pair, matrix: np.ndarray, stops: Sequence[Stop], field: torch.Tensor
    ) -> Iterator[tuple[Grid, torch.Tensor]]:
        """The field after each pass, in voxels of its grid. No gradient goes back to an earlier."""
        before = stops[0][0]
        for grid, passes in stops:
            detail = grid.resized(2 * np.array(grid.shape))
            with in_full_precision(field):
                field, before = regridded(field.detach(), before, grid, cubic=True), grid
                fixed = self.filters(pair.fixed.resized(detail.shape).values)
                moving = pair.moving.coarsened(grid.finest_spacing_mm / 2)
            index_map = moving.grid.world_to_voxel @ matrix @ detail.voxel_to_world
            log_aspect = np.log(grid.spacing_mm / grid.finest_spacing_mm).clip(0, MAX_LOG_ASPECT)
            if grid.is_flat:  # to the network, a 2D image is one very thick slice
                index_map[0], log_aspect[0] = 0, MAX_LOG_ASPECT
            points = Lattice(grid.shape, (1, 1, 1), field.device).points
            for _ in range(passes):
                field = field.detach()
                with in_full_precision(field):
                    detailed = regridded(field, grid, detail)
                    warped = self.filters(warp(moving.values, index_map, detail.shape, detailed))
                    weight = pair.overlap(grid, matrix, field)
                    roughness = ROUGHNESS_GAIN * (blur(field, 1.0) - field)
                step = self.stepper(fixed, warped, weight, roughness, field.new_tensor(log_aspect))
                if grid.is_flat:
                    step[0] = 0
                field = step + sampled(field, points + step.flatten(1).T).view(step.shape)
                yield grid, field


def _plan_stops(pair: Pair) -> list[Stop]:
    """Coarse to fine, down to a lattice of every second voxel or, for speed, every third."""
    grid, voxel_mm = pair.fixed.grid, plan_levels(pair.fixed.grid, pair.moving.grid)[-1].spacing_mm
    spacing_mm = 2 * voxel_mm
    while grid.coarsened(spacing_mm, MIN_AXIS_VOXELS).voxel_count > FAST_POINTS:
        spacing_mm *= 1.02
    spacing_mm = min(spacing_mm, 3 * voxel_mm)
    grids = [grid.coarsened(spacing_mm * 2**n, MIN_AXIS_VOXELS) for n in range(11)]
    grids = grids[:1] + [grid for grid in grids[1:] if max(grid.shape) >= COARSEST_LENGTH_STEPS]
    return [(grid, PASSES[min(index, 2)]) for index, grid in enumerate(grids)][::-1]
