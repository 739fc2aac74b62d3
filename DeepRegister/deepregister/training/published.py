"""The published network's loss: the similarity on a finer grid, and the paper's penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import nn

from ..geometry.transform import Transform
from ..networks.preprocessing import index_map, network_input, seen_on
from ..networks.published import Prediction
from ..primitives import sample
from .losses import mismatch, regularization
from .precision import mixed_precision
from .registration import Draw, RegistrationTask


@dataclass(frozen=True, eq=False)
class Example:
    """A pair, ready for the network and for the loss."""

    images: torch.Tensor  # the network's input
    fixed: torch.Tensor  # on the detail grid
    moving: torch.Tensor  # on its own grid, so that it is interpolated once
    to_moving: torch.Tensor  # 4x4, from the network's voxels to the moving image's


class PublishedTask(RegistrationTask):
    def example(self, draw: Draw) -> Example:
        fixed, moving = draw.fixed.volume, draw.moving.volume
        grid = fixed.grid.resized(self.preprocessing.shape)
        detail = self.preprocessing.detail_grid(grid)
        fixed_values = seen_on(detail, fixed, Transform.from_matrix(draw.fixed_pose), fill=None)
        moving_values = seen_on(detail, moving, Transform.from_matrix(draw.moving_pose))
        tensors = (
            network_input(fixed_values, moving_values, grid.shape),
            fixed_values,
            moving.values,
            torch.from_numpy(index_map(moving, draw.moving_pose, grid)).float(),
        )
        return Example(*(tensor.to(self.device) for tensor in tensors))

    def warped(self, example: Example, prediction: Prediction) -> torch.Tensor:
        """The moving image under the prediction, on the detail grid."""
        linear, offset = example.to_moving[:3, :3], example.to_moving[:3, 3]
        points = torch.addmm(offset, prediction.map_voxels(self._detail_points), linear.T)
        return sample(example.moving, points).reshape(example.fixed.shape)

    def losses(self, network: nn.Module, draws: Sequence[Draw]) -> torch.Tensor:
        examples = [self.example(draw) for draw in draws]
        with mixed_precision(self.device):
            predictions = network(torch.stack([example.images for example in examples]))
        losses = []
        for example, prediction in zip(examples, predictions, strict=True):
            warped = self.warped(example, prediction)
            losses.append(
                mismatch(self.settings.similarity, example.fixed, warped)
                + regularization(prediction, self.preprocessing.spacing_mm, self.settings)
            )
        return torch.stack(losses)

    @cached_property
    def _detail_points(self) -> torch.Tensor:
        """The detail grid's voxels, as (N, 3) positions on the network's grid."""
        grid = self.scans[0].volume.grid.resized(self.preprocessing.shape)
        points = grid.to_voxel(self.preprocessing.detail_grid(grid).points_mm())
        return torch.from_numpy(points.reshape(-1, 3)).float().to(self.device)
