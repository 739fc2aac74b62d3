"""Linear and deformable registration from coarse to fine, by matching learnt features.

Each image is encoded alone into a pyramid of features. The coarsest level yields an affine. Then
each level matches the features under the transform so far, and adds a flow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..geometry.grid import Grid, Shape, as_shape
from ..geometry.transform import DisplacementField, Transform
from ..primitives import blur
from .flows import AffineFlow, Flow, Lattice
from .gradients import NEIGHBOURS, matches, sampled
from .layers import LEAK, Convolution, in_full_precision, zeroed

FEATURE_WIDTHS = (16, 32, 48)  # from the finest level; further levels repeat the last
MATCHER_WIDTHS = (16, 32, 48)
REACH_STEPS = 2.0  # how far a level can move a point, in its own lattice's steps
VELOCITY_SIGMA_STEPS = 0.6
VELOCITY_GAIN = 0.2
MAX_FINEST_VALUES = 8_000_000  # points times features on the finest level


@dataclass(frozen=True, eq=False)
class PyramidPrediction:
    """What the network says about one pair: a point passes the flows, and then the affine."""

    affine: AffineFlow
    flows: tuple[Flow, ...] = ()  # from fine to coarse
    label_logits: torch.Tensor | None = None  # (2, N, labels), on the finest lattice

    def deform_voxels(self, points: torch.Tensor) -> torch.Tensor:
        for flow in self.flows:
            points = flow.map_voxels(points)
        return points

    def map_voxels(self, points: torch.Tensor) -> torch.Tensor:
        """For (N, 3) positions on the network's grid; differentiable."""
        return self.affine.map_voxels(self.deform_voxels(points))

    def moves_voxels(self) -> torch.Tensor:
        """Where the flows take the finest lattice's points, as a field on that lattice."""
        lattice = self.flows[0].lattice
        return (self.deform_voxels(lattice.points) - lattice.points).T.reshape(3, *lattice.shape)

    def to_transform(self, grid: Grid) -> Transform:
        """The map in the world, given where the network's grid lies.

        As in training, the flows are interpolated between the finest lattice's points.
        """
        lattice = self.flows[0].lattice
        steps = self.moves_voxels().detach() / lattice.scale[:, None, None, None]
        field = DisplacementField.from_voxels(steps, lattice.within(grid))
        return Transform((field,)).then(self.affine.to_transform(grid))

    def within_plane(self) -> "PyramidPrediction":
        """What happens within the middle slice."""
        flows = tuple(flow.within_plane() for flow in self.flows)
        return PyramidPrediction(self.affine.within_plane(), flows)


class Layer(Convolution):
    """Convolution and leaky ReLU. Without a norm, no image's size can change what it computes."""

    def __init__(self, inputs: int, outputs: int, stride: Shape = (1, 1, 1)) -> None:
        super().__init__(inputs, outputs, bias=True, stride=stride)
        nn.init.kaiming_normal_(self.weight, LEAK)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.leaky_relu_(super().forward(features), LEAK)


class Encoder(nn.Module):
    """A U-Net that keeps every level of its way up."""

    def __init__(self, widths: Sequence[int], strides: Sequence[Shape]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(Layer(inputs, outputs, stride), Layer(outputs, outputs))
            for (inputs, outputs), stride in zip(pairwise([1, *widths]), strides, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv3d(wide, slim, 1) for slim, wide in pairwise(widths))
        self.up = nn.ModuleList(Layer(width, width) for width in widths[:-1])

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        variance, mean = torch.var_mean(images, dim=(2, 3, 4), keepdim=True)
        levels = [(images - mean) * (variance + 1e-6).rsqrt()]
        for block in self.down:
            levels.append(block(levels[-1]).contiguous(memory_format=torch.channels_last_3d))
        del levels[0]
        for index in reversed(range(len(self.up))):
            context = self.narrow[index](levels[index + 1])
            context = functional.interpolate(context, levels[index].shape[2:])
            levels[index] = self.up[index](levels[index] + context)
        return levels


class Matcher(nn.Module):
    """From two feature volumes to a velocity, and to how far each point's is to be trusted.

    Swapping the volumes negates the velocity, so equal ones are left exactly where they are.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.shared = nn.Linear(features, width)
        self.opposed = nn.Linear(features + len(NEIGHBOURS), width, bias=False)
        self.layers = nn.Sequential(Layer(width, width), Layer(width, width))
        self.head = zeroed(nn.Linear(width, 4, bias=False))

    def forward(self, pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        """Of shape (batch, 4, depth, height, width)."""
        channels, *shape = pairs[0][0].shape
        sums = torch.stack([fixed + moving for fixed, moving in pairs])
        differences = torch.stack(
            [torch.cat([a - b, matches(a, b) * (2 / channels)]) for a, b in pairs]
        )
        shared = self.shared(sums.flatten(2).mT)
        opposed = self.opposed(differences.flatten(2).mT)
        hidden = functional.leaky_relu_(torch.cat([shared + opposed, shared - opposed]), LEAK)
        hidden = hidden.unflatten(1, shape).movedim(-1, 1)
        hidden = hidden + self.layers(hidden)
        there, back = self.head(hidden.movedim(1, -1)).float().movedim(-1, 1).chunk(2)
        velocity = REACH_STEPS * torch.tanh(VELOCITY_GAIN / REACH_STEPS * (there - back)[:, :3])
        if shape[0] == 1:  # nothing leaves the plane of a 2D image
            velocity = functional.pad(velocity[:, 1:], (0, 0) * 3 + (1, 0))
        return torch.cat([velocity, VELOCITY_GAIN * (there + back)[:, 3:]], dim=1)


class PyramidNetwork(nn.Module):
    """`strides` lead from the input to each next level. It starts as the identity.

    With `labels`, it also learns to tell that many labels from its finest features, which
    teaches them the anatomy sooner than the overlap does.
    """

    def __init__(
        self, width: float, affine_head: bool, strides: Sequence[Shape], labels: int = 0
    ) -> None:
        super().__init__()
        features, hidden = (
            [max(4, round(width * widths[min(level, 2)])) for level in range(len(strides))]
            for widths in (FEATURE_WIDTHS, MATCHER_WIDTHS)
        )
        self.strides = [as_shape(stride) for stride in np.cumprod(strides, axis=0)]
        self.max_voxels = MAX_FINEST_VALUES * int(np.prod(strides[0])) // features[0]
        self.encoder = Encoder(features, strides)
        self.matchers = nn.ModuleList(map(Matcher, features, hidden))
        self.affine_matcher = Matcher(features[-1], hidden[-1]) if affine_head else None
        self.label_head = nn.Linear(features[0], labels) if labels else None

    def forward(self, images: torch.Tensor) -> list[PyramidPrediction]:
        """`images` is (batch, 2, depth, height, width): fixed, then moving."""
        device = images.device
        levels = self.encoder(images.flatten(0, 1)[:, None])
        still = AffineFlow(images.new_zeros(3, 4), images.new_zeros(3))
        predictions = [PyramidPrediction(still) for _ in images]
        if self.label_head is not None:
            logits = self.label_head(levels[0].flatten(2).mT).float().split(2)
            predictions = [PyramidPrediction(still, (), each) for each in logits]
        for level in reversed(range(len(levels))):
            features = _unit_scale(levels[level]).split(2)
            lattice = Lattice(as_shape(levels[level].shape[2:]), self.strides[level], device)
            if self.affine_matcher is not None and level == len(levels) - 1:
                outputs = self.affine_matcher([pair.unbind() for pair in features])
                predictions = [
                    _with_affine(*each, lattice) for each in zip(predictions, outputs, strict=True)
                ]
            pairs = [_aligned(*each, lattice) for each in zip(predictions, features, strict=True)]
            outputs = self.matchers[level](pairs)
            predictions = [
                _with_flow(*each, lattice) for each in zip(predictions, outputs, strict=True)
            ]
        return predictions


def _unit_scale(features: torch.Tensor) -> torch.Tensor:
    features = features.to(torch.float32, memory_format=torch.contiguous_format)
    return features * ((features * features).mean(1, keepdim=True) + 1e-4).rsqrt()


def _aligned(
    prediction: PyramidPrediction, features: torch.Tensor, lattice: Lattice
) -> tuple[torch.Tensor, torch.Tensor]:
    fixed, moving = features.unbind()
    with in_full_precision(features):
        points = prediction.map_voxels(lattice.points) / lattice.scale
        return fixed, sampled(moving, points).reshape(fixed.shape)


def _with_affine(
    prediction: PyramidPrediction, output: torch.Tensor, lattice: Lattice
) -> PyramidPrediction:
    with in_full_precision(output):
        weights = output[3].flatten().softmax(0)
        return replace(prediction, affine=AffineFlow.fitted(output[:3], weights, lattice))


def _with_flow(
    prediction: PyramidPrediction, output: torch.Tensor, lattice: Lattice
) -> PyramidPrediction:
    with in_full_precision(output):
        flow = Flow(blur(output[:3], VELOCITY_SIGMA_STEPS), lattice)
    return replace(prediction, flows=(flow, *prediction.flows))
