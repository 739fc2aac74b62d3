"""Turns images as they were read into the tensors that the stages compute on."""

import numpy as np
import torch

from .errors import InputError
from .geometry.image import Image
from .geometry.resampling import resample
from .geometry.transform import Transform
from .geometry.volume import Pair, Volume

STATISTICS_VOXELS = 50_000
CLIPPED_PERCENT = 0.1  # at each end: metal, hot spots and spikes must not set the scale
LOWEST_AIR_HU = -1100
PADDING_GAP_HU = 200


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no device {name} here; use auto or cpu")
    return device


def prepare(
    fixed: Image,
    moving: Image,
    fixed_mask: Image | None = None,
    moving_mask: Image | None = None,
    device: torch.device | str = "cpu",
) -> Pair:
    if fixed.grid.is_flat != moving.grid.is_flat:
        flat, solid = ("fixed", "moving") if fixed.grid.is_flat else ("moving", "fixed")
        raise InputError(f"the {flat} image is a single slice, but the {solid} image is a volume")
    fixed_volume = normalized(fixed, device, "the fixed image")
    moving_volume = normalized(moving, device, "the moving image")
    return Pair(
        fixed_volume,
        moving_volume,
        None if fixed_mask is None else _mask_on(fixed_volume, fixed_mask, "fixed"),
        None if moving_mask is None else _mask_on(moving_volume, moving_mask, "moving"),
    )


def prewarped(pair: Pair, transform: Transform) -> Pair:
    """The pair with the moving image carried through `transform`, on and around the fixed grid."""
    grid = pair.fixed.grid.padded(np.array(pair.fixed.grid.shape) // 10)

    def carried(volume: Volume) -> Volume:
        image = resample(Image(volume.values[0].cpu().numpy(), volume.grid), transform, grid)
        return Volume(torch.from_numpy(image.voxels)[None].to(volume.values.device), grid)

    inside = pair.moving_mask or Volume(torch.ones_like(pair.moving.values), pair.moving.grid)
    mask = carried(inside)
    if not mask.values.round_().any():
        raise InputError("the initial transform leaves no overlap between the images")
    return Pair(pair.fixed, carried(pair.moving), pair.fixed_mask, mask)


def normalized(image: Image, device: torch.device | str = "cpu", name: str = "the image") -> Volume:
    """The image in the engine's axis order, scaled to 0..1, with NaN as background."""
    if sum(size > 1 for size in image.grid.shape) < 2:
        raise InputError(f"{name} is a single row of voxels")
    image = image.reoriented()
    voxels = np.array(image.voxels, dtype=np.float32, order="C")
    low, high = _intensity_range(voxels, name)
    values = torch.from_numpy(voxels).to(device)
    values.nan_to_num_(low).clamp_(low, high).sub_(low).div_(high - low)
    return Volume(values[None], image.grid)


def _intensity_range(voxels: np.ndarray, name: str) -> tuple[float, float]:
    values = voxels.ravel()
    if values.size > STATISTICS_VOXELS:
        picks = np.random.default_rng(0).integers(values.size, size=STATISTICS_VOXELS)
        values = values[picks]
    values = values[np.isfinite(values)]
    if values.size:
        low, high = np.percentile(values, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT])
        low = _above_padding(values, low, high)
        if high > low:
            return float(low), float(high)
    values = voxels[np.isfinite(voxels)]  # a small object in an empty image
    if values.size == 0:
        raise InputError(f"{name} holds no numbers, only NaN")
    if values.min() == values.max():
        raise InputError(f"{name} is constant: every voxel is {values[0]:g}")
    return float(values.min()), float(values.max())


def _above_padding(values: np.ndarray, low: float, high: float) -> float:
    """CT scanners fill the corners with one value far below air, whose edge is not anatomy."""
    rest = values[values > low]
    if low > LOWEST_AIR_HU or rest.size == 0:
        return low
    air = float(np.percentile(rest, 2))
    return air if low + PADDING_GAP_HU < air < min(high, -900) else low


def _mask_on(volume: Volume, mask: Image, side: str) -> Volume:
    mask = mask.reoriented()
    inside = Image((np.nan_to_num(mask.voxels) != 0).astype(np.uint8), mask.grid)
    if not inside.grid.matches(volume.grid):
        inside = resample(inside, Transform(), volume.grid, "nearest")
    if not inside.voxels.any():
        raise InputError(f"the {side} mask is empty within the {side} image")
    values = torch.from_numpy(np.ascontiguousarray(inside.voxels, np.float32))
    return Volume(values[None].to(volume.values.device), volume.grid)
