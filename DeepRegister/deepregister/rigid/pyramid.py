"""Coarse versions of a volume, made by halving so that its full size is read only once."""

from ..geometry.grid import Grid
from ..geometry.volume import Volume


def finest_spacing_mm(grid: Grid) -> float:
    return float(min(mm for mm, size in zip(grid.spacing_mm, grid.shape, strict=True) if size > 1))


def octave(volume: Volume, spacing_mm: float) -> Volume:
    """The volume, halved as often as keeps it at least as fine as `spacing_mm`."""
    step_mm = 2 * finest_spacing_mm(volume.grid)
    while step_mm <= 1.01 * spacing_mm:
        volume = volume.coarsened(step_mm)
        step_mm *= 2
    return volume


def at_spacing(volume: Volume, spacing_mm: float) -> Volume:
    """The volume at about `spacing_mm`."""
    volume = octave(volume, spacing_mm)
    near_enough = spacing_mm < 1.2 * finest_spacing_mm(volume.grid)
    return volume if near_enough else volume.coarsened(spacing_mm)
