"""Coarse versions of a volume."""

from ..geometry.volume import Volume


def at_spacing(volume: Volume, spacing_mm: float) -> Volume:
    """The volume at about `spacing_mm`, made by halving so that its full size is read once."""
    grid = volume.grid
    step_mm = 2 * min(mm for mm, size in zip(grid.spacing_mm, grid.shape, strict=True) if size > 1)
    while step_mm <= 1.01 * spacing_mm:
        volume = volume.coarsened(step_mm)
        step_mm *= 2
    return volume.coarsened(spacing_mm) if spacing_mm > 0.6 * step_mm else volume
