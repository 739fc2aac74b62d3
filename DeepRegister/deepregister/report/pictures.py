"""Slices as colour pictures: arrays of shape (height, width, 3), from 0 to 1."""

import base64
import io
from collections.abc import Iterable

import numpy as np
import PIL.Image
from scipy import ndimage

FIXED_COLOR = np.array([0.0, 1.0, 0.0], np.float32)
MOVING_COLOR = 1 - FIXED_COLOR  # complementary, so that equal brightness is grey
GRID_COLOR = np.array([1.0, 0.82, 0.25], np.float32)
FOLD_COLOR = np.array([1.0, 1.0, 0.0], np.float32)
VOLUME_COLORS = (
    np.array([[33, 102, 172], [146, 197, 222], [247, 247, 247], [244, 165, 130], [178, 24, 43]])
    / 255
)
DOUBT_COLORS = (
    np.array([[225, 240, 250], [254, 240, 150], [253, 160, 60], [215, 40, 30], [130, 0, 90]]) / 255
)
CHECKER_PIXELS = 48


def grey(brightness: np.ndarray) -> np.ndarray:
    return np.repeat(brightness[..., None], 3, axis=-1)


def overlay(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    return fixed[..., None] * FIXED_COLOR + moving[..., None] * MOVING_COLOR


def checkerboard(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The moving tiles are darker, or a good result would show no tiles at all."""
    rows, columns = np.indices(fixed.shape) // CHECKER_PIXELS
    return grey(np.where((rows + columns) % 2, 0.82 * moving, fixed))


def outlines(
    anatomy: np.ndarray, fixed_layers: list[np.ndarray], moving_layers: list[np.ndarray]
) -> np.ndarray:
    """Label borders, which add up to white where both sides agree."""
    fixed, moving = (
        np.any([_borders(layer) for layer in layers], axis=0)
        for layers in (fixed_layers, moving_layers)
    )
    return np.where((fixed | moving)[..., None], overlay(fixed, moving), grey(0.6 * anatomy))


def contours(
    anatomy: np.ndarray, regions: Iterable[tuple[np.ndarray, tuple[float, ...]]]
) -> np.ndarray:
    """Each region's border in its colour, if it has one; later ones lie on top."""
    picture = grey(anatomy)
    for inside, color in regions:
        picture[ndimage.binary_dilation(_borders(inside))] = color[:3] or GRID_COLOR
    return picture


def grid_lines(anatomy: np.ndarray, cells: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Lines where either of the two coordinate maps `cells` is a whole number."""
    slope = np.hypot(*np.gradient(cells, axis=(1, 2)))
    distance_pixels = np.abs(cells - np.rint(cells)) / np.maximum(slope, 1e-6)
    cover = (np.clip(1.1 - distance_pixels, 0, 0.85).max(axis=0) * inside)[..., None]
    return grey(0.6 * anatomy) * (1 - cover) + GRID_COLOR * cover


def volume_change(anatomy: np.ndarray, determinants: np.ndarray, limit: float) -> np.ndarray:
    """On a logarithmic scale from 1 / `limit` to `limit`; black where `determinants` is NaN."""
    position = np.log(np.fmax(determinants, 1 / limit)) / np.log(limit)
    colors = _tinted(anatomy, (position + 1) / 2, VOLUME_COLORS)
    colors[determinants <= 0] = FOLD_COLOR
    colors[np.isnan(determinants)] = 0
    return colors


def doubt(anatomy: np.ndarray, misses_mm: np.ndarray, limit_mm: float) -> np.ndarray:
    """From 0 to `limit_mm`; dark where nothing was compared."""
    colors = _tinted(anatomy, misses_mm / limit_mm, DOUBT_COLORS)
    return np.where((misses_mm > 0)[..., None], colors, grey(0.3 * anatomy))


def as_jpeg(picture: np.ndarray) -> str:
    content = io.BytesIO()
    PIL.Image.fromarray((picture * 255 + 0.5).astype(np.uint8)).save(
        content, "JPEG", quality=88, subsampling=0
    )
    return data_uri(content, "jpeg")


def data_uri(content: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _tinted(anatomy: np.ndarray, position: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The colour at each `position` along the scale, from 0 to 1, shaded by the anatomy."""
    stops = np.linspace(0, 1, len(scale))
    colors = np.stack([np.interp(position, stops, channel) for channel in scale.T], axis=-1)
    return colors * (0.72 + 0.28 * anatomy)[..., None]


def _borders(labels: np.ndarray) -> np.ndarray:
    labels = np.nan_to_num(labels)
    return (np.diff(labels, axis=0, prepend=labels[:1]) != 0) | (
        np.diff(labels, axis=1, prepend=labels[:, :1]) != 0
    )
