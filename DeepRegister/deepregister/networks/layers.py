"""Layers for batches of shape (batch, channels, depth, height, width), stored channels last."""

import torch
from torch import nn
from torch.nn import functional

LEAK = 0.2
SQUEEZE_RATIO = 16


class Convolution(nn.Conv3d):
    """A 3³ convolution that is centred on its voxels, and costs a third on a single slice."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dilation: int = 1,
        bias: bool = False,
        stride: tuple[int, int, int] = (1, 1, 1),
    ) -> None:
        super().__init__(inputs, outputs, 3, stride, dilation, dilation, bias=bias)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        weight, step = self.weight, self.dilation[0]
        padding = step, step, step
        if features.shape[2] == 1:
            weight, padding = weight[:, :, 1:2], (0, step, step)
        if _trips_bfloat16(features):
            with in_full_precision(features):
                return functional.conv3d(
                    features.float(), weight, self.bias, self.stride, padding, step
                )
        if _left_to_slow_code(features) and not torch.is_grad_enabled():
            return torch.mkldnn_convolution(
                features, weight, self.bias, padding, self.stride, self.dilation, 1
            )
        if _left_to_slow_code(features) and self.stride[1] == 1 and features.shape[3] > 4 * step:
            # The gradient takes oneDNN only for a batch, so the volume goes as two halves.
            half, rest = features.shape[3] // 2, (features.shape[3] + 1) // 2
            halves = torch.cat([features[..., : rest + step, :], features[..., half - step :, :]])
            halves = halves.contiguous(memory_format=torch.channels_last_3d)
            both = functional.conv3d(halves, weight, self.bias, self.stride, padding, step)
            return torch.cat([both[:1, ..., :half, :], both[1:, ..., step:, :]], dim=3)
        return functional.conv3d(features, weight, self.bias, self.stride, padding, step)


def _trips_bfloat16(features: torch.Tensor) -> bool:
    """On these shapes, oneDNN's bfloat16 gradient of the weights is garbage, or crashes."""
    depth, height, width = features.shape[2:]
    return features.is_cpu and torch.is_grad_enabled() and (depth == 2 or 1 in (height, width))


def _left_to_slow_code(features: torch.Tensor) -> bool:
    """torch keeps a single small float32 volume from oneDNN, which is ten times faster on it."""
    single = features.is_cpu and len(features) == 1 and features.dtype == torch.float32
    return single and torch.backends.mkldnn.is_available()


class Block(nn.Module):
    """Convolution, instance norm and leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, outputs, dilation)
        self.norm: nn.Module = nn.InstanceNorm3d(outputs, affine=True)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = functional.leaky_relu(self.norm(self.convolution(features)), LEAK)
        return features.contiguous(memory_format=torch.channels_last_3d)


class SqueezeExcitation(nn.Module):
    """Weighs each channel by a function of all channels' averages."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(2, channels // SQUEEZE_RATIO)
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.Sigmoid()
        )

    def forward(self, features: torch.Tensor, averages: torch.Tensor) -> torch.Tensor:
        return features * self.gate(averages)[..., None, None, None]


class Standardization(nn.Module):
    """Centres and scales (batch, channels) values by their running statistics.

    After instance norm, a channel's average hardly differs between pairs, and a linear layer
    learns very slowly from so faint a signal. Once trained this is a fixed linear map, so it adds
    nothing to what that layer can express. Batch norm would not do: a batch holds two pairs.
    """

    MOMENTUM = 0.02
    mean: torch.Tensor
    variance: torch.Tensor
    batches: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.full((channels,), 1e-3))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if self.training:
            with torch.no_grad():
                self.batches += 1
                self.mean.lerp_(values.mean(0), (1 / self.batches).clamp(min=self.MOMENTUM))
                self.variance.lerp_((values - self.mean).square().mean(0), self.MOMENTUM)
        # Images unlike the training scans must not drive the linear layer arbitrarily far.
        return ((values - self.mean) * (self.variance + 1e-6).rsqrt()).clamp(-5, 5)


def in_full_precision(tensor: torch.Tensor) -> torch.autocast:
    """For positions, which bfloat16 cannot hold."""
    return torch.autocast(tensor.device.type, enabled=False)


def zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
